// A mixture of experts: each token goes through the few MLPs that a router picks, and through one that all share.
#pragma once

#include "layers/mlp.h"

namespace braid {

class Experts final : public Sublayer {
 public:
  struct Settings {
    int hidden_size = 0;
    int expert_count = 0;
    int chosen_count = 0;  // for each token
    int inner_size = 0;
    int shared_inner_size = 0;
  };

  // `name` is what comes before ".experts".
  Experts(RmsNorm norm, const std::string& name, const Settings& settings);

  void list_weights(WeightList& list) override;
  ScratchNeed scratch_need() const override;
  void run(const Step& step) const override;

 private:
  // One of a token's experts. A token's choices stand together, best first.
  struct Choice {
    int expert;
    float weight;
    int place;  // among all choices, sorted by expert
  };

  void route(const float* logits, std::span<Choice> choices) const;

  Settings settings_;
  RmsNorm norm_;
  Linear router_, shared_gate_;
  MlpWeights shared_;
  std::vector<MlpWeights> experts_;
};

}  // namespace braid
