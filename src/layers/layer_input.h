// A small input for each layer, made of a table's row for the token and of its embedding. It multiplies the inner
// values of a narrow MLP.
#pragma once

#include <memory>

#include "layers/sublayer.h"

namespace braid {

class LayerInput final : public Sublayer {
 public:
  // What all layers' inputs come from. The first layer lists it.
  struct Source {
    Source(int vocab_size, int layers, int size, NormStyle norms);

    StoredTable table;
    RmsNorm norm;
    Joint joint;  // of the layers' projections of the embedding
  };

  // `prefix` is what comes before "per_layer_input_gate".
  LayerInput(const std::string& prefix, int layer, int hidden_size, Activation activation,
             std::shared_ptr<Source> source);

  void list_weights(WeightList& list) override;
  void run(const Step& step) const override;
  void fetch_ahead(std::span<const RowTokens> tokens) const override;

 private:
  int layer_;
  Activation activation_;
  std::shared_ptr<Source> source_;
  Linear from_embedding_, gate_, output_;
  mutable std::vector<std::int64_t> rows_;  // of one run
};

// Multiplies the residual stream by a learned number.
class LayerGain final : public Sublayer {
 public:
  explicit LayerGain(std::string name) : gain_{std::move(name), {1}} {}

  void list_weights(WeightList& list) override { list.add(gain_); }
  void run(const Step& step) const override { step.device.scale_by(step.hidden, gain_); }

 private:
  Vector gain_;
};

}  // namespace braid
