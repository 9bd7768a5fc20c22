// A mixture of experts: each token goes through the few MLPs that a router picks, and perhaps one that all share.
#pragma once

#include "layers/mlp.h"

namespace braid {

class Experts final : public Sublayer {
 public:
  struct Settings {
    int hidden_size = 0;
    Routing router;
    Mlp::Settings expert;
    std::optional<Mlp::Settings> shared;
    bool is_shared_gated = false;  // by a sigmoid of one number for each token
    bool is_latent = false;        // projections lead to the experts' own `hidden_size` and back
    bool has_latent_bias = false;
    bool has_router_bias = false;
    bool has_expert_gains = false;
    std::optional<RmsNorm> router_norm;  // in place of the input's, if none is shared or latent
  };

  // `name` is what comes before ".experts".
  Experts(InputNorm norm, const std::string& name, const Settings& settings);

  void list_weights(WeightList& list) override;
  void run(const Step& step) const override;

 private:
  Settings settings_;
  std::string shared_name_;
  InputNorm norm_;
  Linear router_;
  std::optional<Vector> choice_biases_, expert_gains_;
  std::optional<Linear> shared_gate_, to_latent_, from_latent_;
  std::optional<MlpWeights> shared_;
  std::vector<MlpWeights> experts_;
};

}  // namespace braid
