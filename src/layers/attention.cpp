#include "layers/attention.h"

#include <cmath>
#include <iterator>

namespace braid {

Attention::Attention(InputNorm norm, const std::string& name, const Settings& settings)
    : settings_(settings),
      name_(name),
      norm_(std::move(norm)),
      query_(name + ".q_proj",
             settings.shape.query_heads * settings.shape.head_size * (settings.gate == Gate::kEachValue ? 2 : 1),
             settings.hidden_size, settings.has_bias),
      output_(name + ".o_proj", settings.hidden_size, settings.shape.query_heads * settings.shape.head_size,
              settings.has_output_bias.value_or(settings.has_bias)) {
  const AttentionShape& shape = settings.shape;
  const int hidden = settings.hidden_size, key_width = shape.kv_heads * shape.head_size;
  const auto head_norm = [&](const char* suffix, int heads) -> std::optional<RmsNorm> {
    if (!settings.head_norms) return std::nullopt;
    return settings.head_norms->make(name + suffix, (settings.norms_span_heads ? heads : 1) * shape.head_size);
  };
  query_norm_ = head_norm(".q_norm", shape.query_heads);
  if (settings.gate == Gate::kEachHead)
    head_gates_.emplace(name + ".g_proj", shape.query_heads, hidden, false, Matrix::Role::kFloat);
  if (settings.has_sinks) sinks_ = Vector{name + ".sinks", {shape.query_heads}};
  if (settings.lending_layer) return;

  key_.emplace(name + ".k_proj", key_width, hidden, settings.has_bias).gain = settings.key_gain;
  if (!settings.values_from_keys)
    value_.emplace(name + ".v_proj", key_width, hidden, settings.has_bias, Matrix::Role::kSensitive);
  key_norm_ = head_norm(".k_norm", shape.kv_heads);
  if (settings.normalizes_values) value_norm_ = RmsNorm::bare(shape.head_size, settings.head_norms.value().epsilon);
  if (settings.indexer) indexer_.emplace(name + ".indexer", hidden, shape, *settings.indexer);
}

void Attention::list_weights(WeightList& list) {
  if (key_ && value_) {
    list.joints.push_back({name_ + ".qkv_proj",
                           {{name_ + ".q_proj", query_.matrix.outputs},
                            {name_ + ".k_proj", key_->matrix.outputs},
                            {name_ + ".v_proj", value_->matrix.outputs}}});
  }
  if (settings_.lending_layer) {
    list.rearrangements.emplace_back([name = name_](Checkpoint& checkpoint) {
      for (const char* unused : {".k_proj.weight", ".k_proj.bias", ".v_proj.weight", ".v_proj.bias", ".k_norm.weight"})
        checkpoint.tensors.erase(name + unused);
    });
  }
  for (std::optional<RmsNorm>* norm : {&norm_, &query_norm_, &key_norm_}) list_norm(list, *norm);
  if (sinks_) list.add(*sinks_);
  if (head_gates_) head_gates_->list_weights(list);
  query_.list_weights(list);
  if (key_) key_->list_weights(list);
  if (value_) value_->list_weights(list);
  if (indexer_) indexer_->list_weights(list);
  output_.list_weights(list);
}

std::vector<StateDeclaration> Attention::states() const {
  if (settings_.lending_layer) return {};
  const AttentionShape& shape = settings_.shape;
  const Shape entry{shape.kv_heads, shape.head_size};
  const Retention retention = shape.window_tokens > 0 ? Retention::kWindow : Retention::kEveryToken;
  std::vector<StateDeclaration> all{{"key", shape.cache_type, retention, entry, 1, shape.window_tokens},
                                    {"value", shape.cache_type, retention, entry, 1, shape.window_tokens}};
  if (indexer_) std::ranges::move(indexer_->states(), std::back_inserter(all));
  return all;
}

void Attention::run(const Step& step) const {
  const AttentionShape& shape = settings_.shape;
  const int key_width = shape.kv_heads * shape.head_size;
  const Rows queries = step.take(query_.matrix.outputs), gates = step.take(shape.query_heads);
  const Rows keys = step.take(key_width), values = step.take(key_width), results = step.take(output_.matrix.inputs);
  step.device.project(
      step.hidden, if_any(norm_),
      {{if_any(head_gates_), gates}, {&query_, queries}, {if_any(key_), keys}, {if_any(value_), values}});
  if (key_) store(step, keys, values);
  const ChosenGroups chosen =
      indexer_ ? indexer_->choose(step.inner(step.hidden, {}, kOwnStates), if_any(norm_), angles(step))
               : ChosenGroups();
  const float gain = settings_.score_gain.value_or(1 / std::sqrt(static_cast<float>(shape.head_size)));
  step.device.attend(cache(step),
                     {heads(step, queries, query_norm_), gain, settings_.gate, gates, results, if_any(sinks_), chosen});
  step.finish(output_, results);
}

void Attention::replay(const Step& step) const {
  if (indexer_) indexer_->replay(step.inner({}, {}, kOwnStates));
}

void Attention::remember(const Step& step) const {
  const Rows keys = step.take(key_.value().matrix.outputs), values = step.take(keys.width);
  step.device.project(step.hidden, if_any(norm_), {{if_any(key_), keys}, {if_any(value_), values}});
  store(step, keys, values);
}

KeyValueCache Attention::cache(const Step& step) const {
  const std::span<const StatePlace> own =
      settings_.lending_layer ? std::span(step.pass.places[*settings_.lending_layer]) : step.states;
  return {settings_.shape, own[0], own[1]};
}

Heads Attention::heads(const Step& step, Rows rows, const std::optional<RmsNorm>& norm) const {
  if (!norm || !settings_.norms_span_heads) return {rows, if_any(norm), angles(step)};
  step.device.normalize(*norm, 1, rows, rows);
  return {rows, nullptr, angles(step)};
}

void Attention::store(const Step& step, Rows keys, Rows values) const {
  if (!value_) step.device.gather(keys, {}, values);
  if (value_norm_) step.device.normalize(*value_norm_, settings_.shape.kv_heads, values, values);
  step.device.store_keys(cache(step), heads(step, keys, key_norm_), values);
  if (indexer_) indexer_->store(step.inner(step.hidden, {}, kOwnStates), if_any(norm_), angles(step));
}

}  // namespace braid
