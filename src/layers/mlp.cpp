#include "layers/mlp.h"

namespace braid {

MlpWeights Mlp::weights_of(const std::string& name, const Settings& settings) {
  const int hidden = settings.hidden_size, inner = settings.inner_size;
  MlpWeights weights{.up = {name + ".up_proj", inner, hidden, settings.has_bias},
                     .down = {name + ".down_proj", hidden, inner, settings.has_bias, Matrix::Role::kSensitive},
                     .activation = settings.activation,
                     .limits = settings.limits};
  weights.up.gain = settings.up_gain;
  if (settings.is_gated)
    weights.gate.emplace(name + ".gate_proj", inner, hidden, settings.has_bias).gain = settings.gate_gain;
  return weights;
}

Joint Mlp::joint_of(const std::string& name, int inner_size) {
  return {name + ".gate_up_proj", {{name + ".gate_proj", inner_size}, {name + ".up_proj", inner_size}}};
}

void Mlp::list_weights(WeightList& list) {
  list.joints.push_back(joint_of(name_, weights_.inner_size()));
  list_norm(list, norm_);
  weights_.list_first_half(list);
  weights_.down.list_weights(list);
}

void Mlp::run(const Step& step) const {
  const Rows inner = step.take(weights_.inner_size());
  step.device.project(step.hidden, if_any(norm_), {first_half(weights_, inner)});
  step.finish(weights_.down, inner);
}

}  // namespace braid
