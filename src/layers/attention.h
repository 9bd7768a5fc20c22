// Attention with grouped queries, and optionally a window, RoPE, normalised heads, sinks, an index and an output gate.
#pragma once

#include <optional>

#include "layers/indexer.h"

namespace braid {

class Attention final : public Sublayer {
 public:
  using Gate = AttentionGate;

  struct Settings {
    int hidden_size = 0;
    AttentionShape shape;
    bool has_bias = false;
    std::optional<bool> has_output_bias;  // by default, as the others
    Gate gate = Gate::kNone;
    std::optional<NormStyle> head_norms;  // for queries and keys, before RoPE
    bool norms_span_heads = false;        // each of those takes all heads together
    bool normalizes_values = false;       // each head, without weights
    bool values_from_keys = false;        // there is no projection of their own
    bool has_sinks = false;
    std::optional<int> rope;          // an index into Pass::angles
    std::optional<float> score_gain;  // by default, 1 over the root of the head size
    float key_gain = 1;
    std::optional<int> lending_layer;  // it has only queries, and reads the first two states of that layer
    std::optional<Indexer::Settings> indexer;
  };

  // `name` is what comes before ".q_proj".
  Attention(InputNorm norm, const std::string& name, const Settings& settings);

  void list_weights(WeightList& list) override;
  std::vector<StateDeclaration> states() const override;
  void run(const Step& step) const override;
  void replay(const Step& step) const override;
  void remember(const Step& step) const override;

 private:
  static constexpr std::size_t kOwnStates = 2;

  KeyValueCache cache(const Step& step) const;
  Rows angles(const Step& step) const { return settings_.rope ? step.pass.angles[*settings_.rope] : Rows(); }
  Heads heads(const Step& step, Rows rows, const std::optional<RmsNorm>& norm) const;
  void store(const Step& step, Rows keys, Rows values) const;

  Settings settings_;
  std::string name_;
  InputNorm norm_;
  std::optional<RmsNorm> query_norm_, key_norm_, value_norm_;
  Linear query_, output_;
  std::optional<Linear> key_, value_, head_gates_;
  std::optional<Vector> sinks_;
  std::optional<Indexer> indexer_;
};

}  // namespace braid
