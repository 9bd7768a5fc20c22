#include "layers/layer_input.h"

#include <cmath>
#include <numbers>

namespace braid {
namespace {

void list_own_tokens(std::span<const RowTokens> tokens, std::vector<std::int64_t>& rows) {
  rows.resize(tokens.size());
  std::ranges::transform(tokens, rows.begin(), [](const RowTokens& own) { return own.front(); });
}

}  // namespace

// An input is (norm(projection) + sqrt(size) * row) / sqrt(2).
LayerInput::Source::Source(int vocab_size, int layers, int size, NormStyle norms)
    : table("embed_tokens_per_layer", size, layers), norm(norms.make("per_layer_projection_norm", size)) {
  table.require_rows(vocab_size);
  norm.gain = 1 / std::numbers::sqrt2_v<float>;
  std::vector<Joint::Run> runs(layers);
  for (int layer = 0; layer < layers; ++layer) runs[layer] = {std::to_string(layer), size};
  joint = Joint::of("per_layer_model_projection", std::move(runs));
}

LayerInput::LayerInput(const std::string& prefix, int layer, int hidden_size, Activation activation,
                       std::shared_ptr<Source> source)
    : layer_(layer),
      activation_(activation),
      source_(std::move(source)),
      from_embedding_(source_->joint.runs[layer].name, source_->norm.size(), hidden_size),
      gate_(prefix + "per_layer_input_gate", source_->norm.size(), hidden_size),
      output_(prefix + "per_layer_projection", hidden_size, source_->norm.size(), false, Matrix::Role::kSensitive) {
  from_embedding_.gain = 1 / std::sqrt(static_cast<float>(hidden_size));
}

void LayerInput::list_weights(WeightList& list) {
  if (layer_ == 0) {
    list.tables.push_back(&source_->table);
    list.joints.push_back(source_->joint);
    list.add(source_->norm.weights);
  }
  for (Linear* linear : {&from_embedding_, &gate_, &output_}) linear->list_weights(list);
}

void LayerInput::run(const Step& step) const {
  Device& device = step.device;
  const int size = source_->norm.size();
  const Rows inputs = step.take(size), found = step.take(size), gates = step.take(size);
  device.project(step.pass.embeddings, nullptr, {{&from_embedding_, inputs}});
  device.normalize(source_->norm, 1, inputs, inputs);
  list_own_tokens(step.pass.tokens, rows_);
  device.look_up(source_->table, layer_, rows_, found);
  device.add(found, std::sqrt(static_cast<float>(size) / 2), {}, inputs);
  device.project(step.hidden, nullptr, {{&gate_, gates}});
  device.gate(activation_, inputs, gates, gates);
  step.finish(output_, gates);
}

void LayerInput::fetch_ahead(std::span<const RowTokens> tokens) const {
  std::vector<std::int64_t> rows;
  list_own_tokens(tokens, rows);
  source_->table.fetch_ahead(rows);
}

}  // namespace braid
