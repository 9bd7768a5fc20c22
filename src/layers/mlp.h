// The gated feed-forward layer: down(SiLU(gate(x)) * up(x)).
#pragma once

#include "layers/linear.h"
#include "layers/sublayer.h"

namespace braid {

struct MlpWeights {
  struct Settings {
    int hidden_size = 0;
    int inner_size = 0;
    bool has_bias = false;
  };

  // `name` is what comes before ".gate_proj".
  MlpWeights(const std::string& name, const Settings& settings);

  // Apart, since a step reads the first half of all its experts before the second.
  void list_first_half(WeightList& list);
  int inner_size() const { return down.matrix.inputs; }

  Linear gate, up, down;
};

class Mlp final : public Sublayer {
 public:
  using Settings = MlpWeights::Settings;

  Mlp(RmsNorm norm, const std::string& name, const Settings& settings)
      : norm_(std::move(norm)), weights_(name, settings) {}

  void list_weights(WeightList& list) override;
  ScratchNeed scratch_need() const override;
  void run(const Step& step) const override;

 private:
  RmsNorm norm_;
  MlpWeights weights_;
};

}  // namespace braid
