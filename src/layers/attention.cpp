#include "layers/attention.h"

#include <cmath>

namespace braid {

Attention::Attention(RmsNorm norm, const std::string& name, const Settings& settings)
    : shape_(settings.shape),
      query_stride_(shape_.head_size * (settings.is_gated ? 2 : 1)),
      norm_(std::move(norm)),
      query_(name + ".q_proj", shape_.query_heads * query_stride_, settings.hidden_size, settings.has_bias),
      key_(name + ".k_proj", shape_.kv_heads * shape_.head_size, settings.hidden_size, settings.has_bias),
      value_(name + ".v_proj", shape_.kv_heads * shape_.head_size, settings.hidden_size, settings.has_bias,
             Matrix::Role::kSensitive),
      output_(name + ".o_proj", settings.hidden_size, shape_.query_heads * shape_.head_size, settings.has_bias) {
  if (!settings.head_norms) return;
  query_norm_ = settings.head_norms->make(name + ".q_norm", shape_.head_size);
  key_norm_ = settings.head_norms->make(name + ".k_norm", shape_.head_size);
}

void Attention::list_weights(WeightList& list) {
  list.add(norm_.weights);
  if (query_norm_) list.add(query_norm_->weights);
  if (key_norm_) list.add(key_norm_->weights);
  for (Linear* linear : {&query_, &key_, &value_, &output_}) linear->list_weights(list);
}

ScratchNeed Attention::scratch_need() const {
  return ScratchNeed::rows_of(
             {query_.matrix.outputs, key_.matrix.outputs, value_.matrix.outputs, output_.matrix.inputs}) +
         (operand_need(query_.matrix.inputs) | operand_need(output_.matrix.inputs) |
          PagedAttention::scratch_need(shape_));
}

void Attention::run(const Step& step) const {
  Workspace& workspace = step.workspace;
  const kernels::RowKernels& kernels = workspace.kernels().rows;
  const int count = step.hidden.count, size = shape_.head_size, pairs = step.angles.width / 2;
  const Rows queries = workspace.take_rows(count, query_.matrix.outputs);
  const Rows keys = workspace.take_rows(count, key_.matrix.outputs);
  const Rows values = workspace.take_rows(count, value_.matrix.outputs);
  const Rows heads = workspace.take_rows(count, output_.matrix.inputs);
  project(workspace, step.hidden, &norm_, {{&query_, queries}, {&key_, keys}, {&value_, values}});

  {
    const Workspace::Scope scope(workspace);
    const auto position = [&](float* head, const std::optional<RmsNorm>& norm, int row) {
      if (norm) norm->apply(kernels, head, head);
      kernels.rotate(head, step.angles[row], step.angles[row] + pairs, pairs);
    };
    const PagedAttention paged(step, shape_);
    paged.for_each_entry([&](const Span& span, int row, int kv_head) {
      position(keys[row] + kv_head * size, key_norm_, row);
      paged.store(span, row, kv_head, keys[row] + kv_head * size, values[row] + kv_head * size);
      for (int head = kv_head * shape_.group(); head < (kv_head + 1) * shape_.group(); ++head) {
        float* const query = queries[row] + head * query_stride_;
        position(query, query_norm_, row);
        kernels.scale(query, 1 / std::sqrt(static_cast<float>(size)), nullptr, size, paged.query(row, head));
      }
    });
    paged.attend(heads);
  }

  if (query_stride_ > size) {
    workspace.for_each_row(Operation::kAttention, count, [&](int row, int /*thread*/) {
      for (int head = 0; head < shape_.query_heads; ++head) {
        float* const output = heads[row] + head * size;
        kernels.gate_sigmoid(output, queries[row] + head * query_stride_ + size, size, output);
      }
    });
  }
  project(workspace, heads, nullptr, {{&output_, step.hidden, true}});
}

}  // namespace braid
