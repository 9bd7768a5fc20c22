// After "Gated Delta Networks" (Yang, Kautz and Hatamizadeh, 2024). For a token x, in each head:
//
//   q, k, v = silu(conv(W_qkv x)), with q and k scaled to a fixed length
//   alpha   = exp(-exp(A_log) softplus(W_a x + dt_bias))        how much is kept
//   beta    = sigmoid(W_b x)                                    how strongly v is written
//   S       = alpha (I - beta k k^T) S + beta k v^T
//   y       = W_out (norm(S^T q) * silu(W_z x))
#include "layers/gated_delta.h"

#include "checkpoint/views.h"

namespace braid {
namespace {

constexpr std::array kFeedLetters{".q", ".k", ".v"};

Linear make_interval(const std::string& name, const GatedDelta::Settings& settings) {
  if (!settings.decays_by_channel) {
    return {name + (settings.is_joined ? ".in_proj_a" : ".a_proj"), settings.value_heads, settings.hidden_size, false,
            Matrix::Role::kFloat};
  }
  const bool is_short = settings.gate_rank > 0;
  return {name + (is_short ? ".f_b_proj" : ".f_proj"), settings.value_heads * settings.key_size,
          is_short ? settings.gate_rank : settings.hidden_size, false, Matrix::Role::kHead};
}

// transformers saves the convolution in equal thirds, whatever the widths of queries, keys and values.
void join_convolutions(const std::string& name, Checkpoint& checkpoint) {
  const auto name_of = [&](const char* letter) { return name + letter + "_conv1d.weight"; };
  if (!std::ranges::all_of(kFeedLetters, [&](const char* letter) { return checkpoint.find(name_of(letter)); })) return;
  std::vector<Tensor> thirds(kFeedLetters.size());
  std::ranges::transform(kFeedLetters, thirds.begin(),
                         [&](const char* letter) { return checkpoint.tensors.extract(name_of(letter)).mapped(); });
  checkpoint.add(name + ".conv1d.weight", concatenated(thirds));
}

}  // namespace

GatedDelta::GatedDelta(InputNorm norm, const std::string& name, const Settings& settings)
    : settings_(settings),
      name_(name),
      norm_(std::move(norm)),
      head_norm_(
          NormStyle{settings.epsilon}.make(name + (settings.is_joined ? ".norm" : ".o_norm"), settings.value_size)),
      gate_(name + (settings.is_joined       ? ".in_proj_z"
                    : settings.gate_rank > 0 ? ".g_b_proj"
                                             : ".g_proj"),
            settings.value_heads * settings.value_size,
            settings.gate_rank > 0 ? settings.gate_rank : settings.hidden_size),
      strength_(name + (settings.is_joined ? ".in_proj_b" : ".b_proj"), settings.value_heads, settings.hidden_size,
                false, Matrix::Role::kFloat),
      interval_(make_interval(name, settings)),
      output_(name + (settings.is_joined ? ".out_proj" : ".o_proj"), settings.hidden_size, gate_.matrix.outputs),
      decay_(name, settings.value_heads, settings.decays_by_channel ? settings.key_size : 1) {
  const int keys = settings.key_heads * settings.key_size, values = gate_.matrix.outputs;
  const auto add_feed = [&](const std::string& linear, const std::string& convolution, int width, Matrix::Role role) {
    feeds_.push_back({{linear, width, settings.hidden_size, false, role}, {convolution, width, settings.taps}});
  };
  if (settings.is_joined)
    add_feed(name + ".in_proj_qkv", name + ".conv1d", 2 * keys + values, Matrix::Role::kSensitive);
  for (std::size_t index = 0; !settings.is_joined && index < kFeedLetters.size(); ++index) {
    const std::string start = name + kFeedLetters[index];
    const bool is_value = index + 1 == kFeedLetters.size();
    add_feed(start + "_proj", start + "_conv1d", is_value ? values : keys,
             is_value ? Matrix::Role::kSensitive : Matrix::Role::kPlain);
  }
  if (settings.gate_rank == 0) return;
  short_interval_.emplace(name + ".f_a_proj", settings.gate_rank, settings.hidden_size, false, Matrix::Role::kHead);
  short_gate_.emplace(name + ".g_a_proj", settings.gate_rank, settings.hidden_size, false, Matrix::Role::kHead);
}

void GatedDelta::list_joints(WeightList& list) const {
  if (!settings_.is_joined) {
    list.rearrangements.emplace_back(std::bind_front(join_convolutions, name_));
    Joint& joint = list.joints.emplace_back(Joint{name_ + ".conv1d"});
    for (std::size_t index = 0; index < feeds_.size(); ++index)
      joint.runs.push_back({name_ + kFeedLetters[index] + "_conv1d", feeds_[index].linear.matrix.outputs});
    return;
  }
  // Qwen3-Next stores the projections together, key head after key head.
  const int served = settings_.value_heads / settings_.key_heads, keys = settings_.key_size,
            values = served * settings_.value_size;
  const std::string in = name_ + ".in_proj_";
  list.joints.push_back({in + "qkvz",
                         {{in + "qkv", keys}, {in + "qkv", keys}, {in + "qkv", values}, {in + "z", values}},
                         settings_.key_heads});
  list.joints.push_back({in + "ba", {{in + "b", served}, {in + "a", served}}, settings_.key_heads});
}

void GatedDelta::list_weights(WeightList& list) {
  list_joints(list);
  list_norm(list, norm_);
  for (Feed& feed : feeds_) feed.convolution.list_weights(list);
  decay_.list_weights(list);
  list.add(head_norm_.weights);
  strength_.list_weights(list);
  if (short_interval_) short_interval_->list_weights(list);
  if (short_gate_) short_gate_->list_weights(list);
  interval_.list_weights(list);
  for (Feed& feed : feeds_) feed.linear.list_weights(list);
  gate_.list_weights(list);
  output_.list_weights(list);
}

std::vector<StateDeclaration> GatedDelta::states() const {
  std::vector<StateDeclaration> all(feeds_.size());
  std::ranges::transform(feeds_, all.begin(), [](const Feed& feed) { return feed.convolution.state(); });
  all.push_back({.name = "recurrent", .shape = {settings_.value_heads, settings_.key_size, settings_.value_size}});
  return all;
}

void GatedDelta::run(const Step& step) const {
  Device& device = step.device;
  Inputs inputs{.intervals = step.take(interval_.matrix.outputs), .strengths = step.take(settings_.value_heads)};
  const Rows gates = step.take(gate_.matrix.outputs);
  std::array<Product, 3> fed;
  for (std::size_t index = 0; index < feeds_.size(); ++index)
    fed[index] = {&feeds_[index].linear, inputs.fed[index] = step.take(feeds_[index].linear.matrix.outputs)};
  const Product strength{&strength_, inputs.strengths}, interval{&interval_, inputs.intervals}, gate{&gate_, gates};
  if (settings_.gate_rank > 0) {
    const Rows short_intervals = step.take(settings_.gate_rank), short_gates = step.take(settings_.gate_rank);
    device.project(step.hidden, if_any(norm_),
                   {strength, {if_any(short_interval_), short_intervals}, {if_any(short_gate_), short_gates}});
    device.project(short_intervals, nullptr, {interval});
    device.project(short_gates, nullptr, {gate});
  } else {
    device.project(step.hidden, if_any(norm_), {strength, interval, settings_.is_joined ? fed[0] : Product(), gate});
  }
  if (!settings_.is_joined) device.project(step.hidden, if_any(norm_), {fed[0], fed[1], fed[2]});

  for (std::size_t index = 0; index < feeds_.size(); ++index) step.log.write(inputs.fed[index]);
  step.log.write(inputs.intervals);
  step.log.write(inputs.strengths);
  advance(step, inputs, gates);
  step.finish(output_, gates);
}

void GatedDelta::replay(const Step& step) const {
  Inputs inputs;
  for (std::size_t index = 0; index < feeds_.size(); ++index) inputs.fed[index] = step.log.read();
  inputs.intervals = step.log.read();
  inputs.strengths = step.log.read();
  advance(step, inputs, {});
}

// Updates S. If there are gates, the gated norm(S^T q) replaces them.
void GatedDelta::advance(const Step& step, const Inputs& inputs, Rows gates) const {
  for (std::size_t index = 0; index < feeds_.size(); ++index)
    feeds_[index].convolution.run(step.inner({}, {}, index), inputs.fed[index]);
  const int width = settings_.key_heads * settings_.key_size;
  const Rows& all = inputs.fed.front();
  const auto [queries, keys, values] =
      settings_.is_joined
          ? std::array{all.columns(0, width), all.columns(width, width), all.columns(2 * width, all.width - 2 * width)}
          : inputs.fed;
  step.device.delta_rule({.key_heads = settings_.key_heads,
                          .heads_cycle = settings_.heads_cycle,
                          .queries = queries,
                          .keys = keys,
                          .values = values,
                          .strengths = inputs.strengths,
                          .intervals = inputs.intervals,
                          .decay = decay_,
                          .state = step.states[feeds_.size()],
                          .norm = head_norm_,
                          .gates = gates,
                          .activation = settings_.activation,
                          .strength_gain = settings_.strength_gain,
                          .decays_by_channel = settings_.decays_by_channel,
                          .least_log_decay = settings_.least_log_decay});
}

}  // namespace braid
