// Gated DeltaNet: a short convolution, and then a matrix of state for each head that every token decays and corrects.
// With a decay for each channel it is Kimi's delta attention.
#pragma once

#include "layers/convolution.h"

namespace braid {

class GatedDelta final : public Sublayer {
 public:
  struct Settings {
    int hidden_size = 0;
    int key_heads = 0;
    int value_heads = 0;  // a multiple of `key_heads`
    int key_size = 0;
    int value_size = 0;
    int taps = 0;
    bool heads_cycle = false;  // value heads take the key heads in turn, as in GGUF, and not in runs
    float epsilon = 0;         // of the heads' norm
    // These four are as in DeltaRuleRun.
    Activation activation = Activation::kSilu;
    float strength_gain = 1;
    bool decays_by_channel = false;
    float least_log_decay = 0;
    bool is_joined = true;  // Qwen's tensors, with one projection and one convolution for queries, keys and values
    int gate_rank = 0;      // if it is not 0, the decays and the output's gates pass through so few numbers
  };

  // `name` is what comes before ".A_log".
  GatedDelta(InputNorm norm, const std::string& name, const Settings& settings);

  void list_weights(WeightList& list) override;
  std::vector<StateDeclaration> states() const override;
  void run(const Step& step) const override;
  void replay(const Step& step) const override;

 private:
  struct Feed {
    Linear linear;
    Convolution convolution;
  };
  // What a step gives the state. `fed` has rows for each feed.
  struct Inputs {
    std::array<Rows, 3> fed;
    Rows intervals, strengths;
  };

  void list_joints(WeightList& list) const;
  void advance(const Step& step, const Inputs& inputs, Rows gates) const;

  Settings settings_;
  std::string name_;
  InputNorm norm_;
  RmsNorm head_norm_;
  std::vector<Feed> feeds_;  // one for all three, or one each
  std::optional<Linear> short_interval_, short_gate_;
  Linear gate_, strength_, interval_, output_;
  Decay decay_;
};

}  // namespace braid
