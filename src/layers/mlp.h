// The gated feed-forward layer: down(SiLU(gate(x)) * up(x)).
#pragma once

#include "layers/linear.h"
#include "layers/sublayer.h"

namespace braid {

class Mlp final : public Sublayer {
 public:
  struct Settings {
    int hidden_size = 0;
    int inner_size = 0;
    bool has_bias = false;
  };

  // `name` is what comes before ".gate_proj".
  Mlp(RmsNorm norm, const std::string& name, const Settings& settings);

  void list_weights(WeightList& list) override;
  ScratchNeed scratch_need() const override;
  void run(const Step& step) const override;

 private:
  RmsNorm norm_;
  Linear gate_, up_, down_;
};

}  // namespace braid
