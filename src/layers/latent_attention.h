// Latent attention: a token keeps one short vector for all heads, which is both its key and its value.
#pragma once

#include "layers/sublayer.h"

namespace braid {

// The matrix that would make a head's keys of the latent is applied to its query instead, and the one for its values to
// its result. A prompt would be cheaper the other way round, but would not get the bits of a decode.
class LatentAttention final : public Sublayer {
 public:
  struct Settings {
    int hidden_size = 0;
    int heads = 0;
    int latent_size = 0;
    int query_rank = 0;     // 0 if the queries have one projection
    int plain_size = 0;     // the part of a head's query that meets the latent
    int position_size = 0;  // the part that meets a key of its own, which all heads share
    int value_size = 0;
    ElementType cache_type = ElementType::kFloat16;
    bool has_bias = false;
    bool has_head_gates = false;
    std::optional<int> rope;  // an index into Pass::angles; it turns adjacent pairs
    float score_gain = 1;
  };

  // `name` is what comes before ".kv_b_proj".
  LatentAttention(RmsNorm norm, const std::string& name, const Settings& settings);

  void list_weights(WeightList& list) override;
  std::vector<StateDeclaration> states() const override;
  void run(const Step& step) const override;

 private:
  void cut_heads(Checkpoint& checkpoint) const;

  Settings settings_;
  AttentionShape shape_;
  std::string name_;
  RmsNorm norm_, latent_norm_;
  std::optional<RmsNorm> query_norm_;
  std::optional<Linear> short_query_, head_gates_;
  Linear query_, latent_, output_;
  std::vector<Linear> key_halves_, value_halves_;  // for each head
  std::vector<int> position_columns_;              // the firsts of all pairs, and then the seconds
};

}  // namespace braid
