// Full attention with grouped queries and RoPE, and optionally normalised heads and an output gate.
#pragma once

#include <optional>

#include "layers/linear.h"
#include "layers/paged_attention.h"
#include "layers/sublayer.h"

namespace braid {

class Attention final : public Sublayer {
 public:
  struct Settings {
    int hidden_size = 0;
    AttentionShape shape;
    bool has_bias = false;
    bool is_gated = false;                // each head's query is followed by a gate for its output
    std::optional<NormStyle> head_norms;  // for queries and keys, before RoPE
  };

  // `name` is what comes before ".q_proj".
  Attention(RmsNorm norm, const std::string& name, const Settings& settings);

  void list_weights(WeightList& list) override;
  std::vector<StateDeclaration> states() const override { return PagedAttention::states(shape_); }
  ScratchNeed scratch_need() const override;
  void run(const Step& step) const override;

 private:
  AttentionShape shape_;
  int query_stride_;  // from head to head
  RmsNorm norm_;
  std::optional<RmsNorm> query_norm_, key_norm_;
  Linear query_, key_, value_, output_;
};

}  // namespace braid
