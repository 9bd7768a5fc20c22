#include "layers/mlp.h"

namespace braid {

MlpWeights::MlpWeights(const std::string& name, const Settings& settings)
    : gate(name + ".gate_proj", settings.inner_size, settings.hidden_size, settings.has_bias),
      up(name + ".up_proj", settings.inner_size, settings.hidden_size, settings.has_bias),
      down(name + ".down_proj", settings.hidden_size, settings.inner_size, settings.has_bias,
           Matrix::Role::kSensitive) {}

void MlpWeights::list_first_half(WeightList& list) {
  list.matrices.push_back({&gate.matrix, &up.matrix});
  if (gate.bias) list.add(*gate.bias);
  if (up.bias) list.add(*up.bias);
}

void Mlp::list_weights(WeightList& list) {
  list.add(norm_.weights);
  weights_.list_first_half(list);
  weights_.down.list_weights(list);
}

ScratchNeed Mlp::scratch_need() const {
  return ScratchNeed::rows_of({weights_.inner_size()}) +
         (operand_need(norm_.size()) | operand_need(weights_.inner_size()));
}

void Mlp::run(const Step& step) const {
  const Rows inner = step.workspace.take_rows(step.hidden.count, weights_.inner_size());
  project(step.workspace, step.hidden, &norm_, {{.linear = &weights_.up, .output = inner, .gate = &weights_.gate}});
  project(step.workspace, inner, nullptr, {{&weights_.down, step.hidden, true}});
}

}  // namespace braid
