// The feed-forward layer.
#pragma once

#include "layers/sublayer.h"

namespace braid {

class Mlp final : public Sublayer {
 public:
  struct Settings {
    int hidden_size = 0;
    int inner_size = 0;
    bool has_bias = false;
    Activation activation = Activation::kSilu;
    bool is_gated = true;
    float gate_gain = 1, up_gain = 1;
    GateLimits limits;
  };

  // In all of these, `name` is what comes before ".up_proj".
  static MlpWeights weights_of(const std::string& name, const Settings& settings);
  // The gate and `up` as one tensor.
  static Joint joint_of(const std::string& name, int inner_size);

  Mlp(InputNorm norm, std::string name, const Settings& settings)
      : norm_(std::move(norm)), name_(std::move(name)), weights_(weights_of(name_, settings)) {}

  void list_weights(WeightList& list) override;
  void run(const Step& step) const override;

 private:
  InputNorm norm_;
  std::string name_;
  MlpWeights weights_;
};

}  // namespace braid
