#include "layers/mlp.h"

namespace braid {

Mlp::Mlp(RmsNorm norm, const std::string& name, const Settings& settings)
    : norm_(std::move(norm)),
      gate_(name + ".gate_proj", settings.inner_size, settings.hidden_size, settings.has_bias),
      up_(name + ".up_proj", settings.inner_size, settings.hidden_size, settings.has_bias),
      down_(name + ".down_proj", settings.hidden_size, settings.inner_size, settings.has_bias) {}

void Mlp::list_weights(WeightList& list) {
  list.add(norm_.weights);
  list.matrices.push_back({&gate_.matrix, &up_.matrix});
  if (gate_.bias) list.add(*gate_.bias);
  if (up_.bias) list.add(*up_.bias);
  down_.list_weights(list);
}

ScratchNeed Mlp::scratch_need() const {
  return ScratchNeed::rows_of({down_.matrix.inputs}) +
         (projection_need(gate_.matrix.inputs) | projection_need(down_.matrix.inputs));
}

void Mlp::run(const Step& step) const {
  const Rows inner = step.workspace.take_rows(step.hidden.count, down_.matrix.inputs);
  project_gated(step.workspace, step.hidden, norm_, gate_, up_, inner);
  project(step.workspace, inner, nullptr, {{down_, step.hidden, true}});
}

}  // namespace braid
