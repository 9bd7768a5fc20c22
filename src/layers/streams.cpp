#include "layers/streams.h"

namespace braid {

StreamMixer::StreamMixer(const std::string& name, const StreamSettings& settings, bool injects)
    : streams_(settings.streams),
      norm_(settings.norms.make(name + ".hc_norm", settings.width())),
      down_(name + ".input_mix_weight_down", settings.rank, settings.width(), false, Matrix::Role::kSensitive),
      up_(name + ".input_mix_weight_up", settings.width(), settings.rank, false, Matrix::Role::kSensitive) {
  down_.gain = 1 / static_cast<float>(streams_);
  if (injects)
    inject_.emplace(name + ".block_inject_weight", streams_, settings.width(), false, Matrix::Role::kHead).gain =
        down_.gain;
}

void StreamMixer::list_weights(WeightList& list) {
  list.add(norm_.weights);
  if (inject_) inject_->list_weights(list);
  down_.list_weights(list);
  up_.list_weights(list);
}

Rows StreamMixer::mix(Device& device, Rows streams, Rows gates) const {
  const auto take = [&](int width) { return device.take_rows(streams.count, width); };
  const Rows mixed = take(streams.width / streams_);
  const Scratch::Scope scope(device.scratch());
  const Rows normal = take(streams.width), few = take(down_.matrix.outputs), weights = take(streams.width);
  device.normalize(norm_, streams_, streams, normal);
  device.project(
      normal, nullptr,
      {{gates ? if_any(inject_) : nullptr, gates}, {.linear = &down_, .output = few, .activation = Activation::kSilu}});
  device.project(few, nullptr, {{&up_, weights}});
  device.mix_streams(weights, normal, mixed);
  return mixed;
}

void HyperConnection::list_weights(WeightList& list) {
  mixer_.list_weights(list);
  inner_->list_weights(list);
}

void HyperConnection::run(const Step& step) const {
  const Rows gates = step.take(mixer_.streams()), input = mixer_.mix(step.device, step.hidden, gates);
  const Rows result = step.take(input.width);
  inner_->run(step.inner(input, result));
  step.device.add(result, 2, gates, step.hidden);
}

void HyperConnection::remember(const Step& step) const {
  inner_->remember(step.inner(mixer_.mix(step.device, step.hidden), {}));
}

}  // namespace braid
