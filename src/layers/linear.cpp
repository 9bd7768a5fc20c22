#include "layers/linear.h"

#include <algorithm>

#include "kernels/matmul/pack.h"

namespace braid {
namespace {

using kernels::InputGroup;
using kernels::kGroupInputs;
using kernels::kPanelOutputs;
using kernels::WeightFormat;

// A block of input rows stays in the second-level cache while every panel passes over it.
constexpr int kBlockBytes = 256 << 10;
constexpr int kFewestBlockRows = 48, kMostBlockRows = 192;
// A task reads at least so many inputs of a panel's outputs, so that claiming it costs nothing beside it.
constexpr int kTaskInputs = 2048;

// The input, in each form that its matrices read.
struct Operand {
  Rows floats;
  const InputGroup* codes = nullptr;
  int groups = 0;
};

Operand prepare(Workspace& workspace, Rows input, const RmsNorm* norm, bool needs_codes) {
  const int groups = divide_up(input.width, kGroupInputs);
  const Rows floats = norm != nullptr ? workspace.take_rows(input.count, input.width) : input;
  InputGroup* const codes = workspace.take<InputGroup>(needs_codes ? std::size_t{1} * input.count * groups : 0).data();
  workspace.for_each_row(input.count, [&](int row, int /*thread*/) {
    if (norm != nullptr) norm->apply(workspace.kernels().rows, input[row], floats[row]);
    std::fill(floats[row] + input.width, floats[row] + groups * kGroupInputs, 0.0F);
    if (needs_codes) workspace.kernels().matmul.quantize(floats[row], groups, codes + std::ptrdiff_t{row} * groups);
  });
  return {floats, codes, groups};
}

struct Tile {
  int panel;
  int first_row;
  int rows;
};

// Calls body(tile) until every panel has met every row.
template <class Body>
void for_each_tile(Workspace& workspace, const Operand& operand, int panels, const Body& body) {
  const int rows = operand.floats.count;
  const int fitting_rows = kBlockBytes / static_cast<int>(operand.groups * sizeof(InputGroup));
  const int blocks = divide_up(rows, std::clamp(fitting_rows, kFewestBlockRows, kMostBlockRows));
  const int task_panels = divide_up(kTaskInputs, operand.groups * kGroupInputs * divide_up(rows, 8));
  const int block_tasks = divide_up(panels, task_panels);
  workspace.for_each(blocks * block_tasks, [&](int task, int /*thread*/) {
    const std::int64_t block = task / block_tasks;
    const auto first_row = static_cast<int>(rows * block / blocks),
               end_row = static_cast<int>(rows * (block + 1) / blocks);
    const int first = task % block_tasks * task_panels;
    for (int panel = first; panel < std::min(first + task_panels, panels); ++panel) {
      body(Tile{panel, first_row, end_row - first_row});
    }
  });
}

// `output` is where the tile's first row goes.
void multiply(const kernels::KernelSet& kernels, const Operand& operand, const Linear& linear, const Tile& tile,
              float* output, std::ptrdiff_t output_stride, bool accumulate) {
  kernels::PanelProduct product{.panel = linear.matrix.panel(tile.panel),
                                .groups = operand.groups,
                                .input = operand.floats[tile.first_row],
                                .input_stride = operand.floats.stride(),
                                .rows = tile.rows,
                                .output = output,
                                .output_stride = output_stride,
                                .accumulate = accumulate};
  switch (linear.matrix.format) {
    case WeightFormat::kQ8:
      product.input = operand.codes + std::ptrdiff_t{tile.first_row} * operand.groups;
      product.input_stride = operand.groups;
      kernels.matmul.multiply_q8(product);
      break;
    case WeightFormat::kBfloat16:
      kernels.matmul.multiply_bfloat16(product);
      break;
    case WeightFormat::kFloat32:
      kernels.matmul.multiply_float32(product);
      break;
  }
  if (!linear.bias) return;
  for (int row = 0; row < tile.rows; ++row) {
    kernels.rows.blend(output + row * output_stride, 1, linear.bias->data + tile.panel * kPanelOutputs, 1,
                       kPanelOutputs);
  }
}

bool reads_codes(const Linear& linear) { return linear.matrix.format == WeightFormat::kQ8; }

}  // namespace

Linear::Linear(const std::string& name, int outputs, int inputs, bool has_bias)
    : matrix{.name = name + ".weight", .outputs = outputs, .inputs = inputs} {
  if (has_bias) bias = Vector{name + ".bias", {outputs}};
}

void Linear::list_weights(WeightList& list) {
  list.add(matrix);
  if (bias) list.add(*bias);
}

ScratchNeed projection_need(int inputs) {
  return ScratchNeed::rows_of({inputs}) +
         ScratchNeed{.row_bytes = divide_up(inputs, kGroupInputs) * sizeof(InputGroup)};
}

void project(Workspace& workspace, Rows input, const RmsNorm* norm, std::initializer_list<Projection> projections) {
  const Workspace::Scope scope(workspace);
  int panels = 0;
  bool needs_codes = false;
  for (const Projection& projection : projections) {
    panels += projection.linear.matrix.panels();
    needs_codes |= reads_codes(projection.linear);
  }
  const Operand operand = prepare(workspace, input, norm, needs_codes);
  for_each_tile(workspace, operand, panels, [&](Tile tile) {
    const Projection* owner = projections.begin();
    for (; tile.panel >= owner->linear.matrix.panels(); ++owner) tile.panel -= owner->linear.matrix.panels();
    multiply(workspace.kernels(), operand, owner->linear, tile,
             owner->output[tile.first_row] + tile.panel * kPanelOutputs, owner->output.stride(), owner->accumulate);
  });
}

void project_gated(Workspace& workspace, Rows input, const RmsNorm& norm, const Linear& gate, const Linear& up,
                   Rows output) {
  const Workspace::Scope scope(workspace);
  const kernels::KernelSet& kernels = workspace.kernels();
  const Operand operand = prepare(workspace, input, &norm, reads_codes(gate) || reads_codes(up));
  for_each_tile(workspace, operand, gate.matrix.panels(), [&](const Tile& tile) {
    alignas(64) float gates[kMostBlockRows][kPanelOutputs], values[kMostBlockRows][kPanelOutputs];
    multiply(kernels, operand, gate, tile, gates[0], kPanelOutputs, false);
    multiply(kernels, operand, up, tile, values[0], kPanelOutputs, false);
    for (int row = 0; row < tile.rows; ++row) {
      kernels.rows.gate_silu(values[row], gates[row], kPanelOutputs,
                             output[tile.first_row + row] + tile.panel * kPanelOutputs);
    }
  });
}

void look_up(Workspace& workspace, const Matrix& embedding, std::span<const int> tokens, Rows output) {
  workspace.for_each_row(output.count, [&](int row, int /*thread*/) {
    kernels::unpack_row(embedding.format, embedding.panel(tokens[row] / kPanelOutputs), embedding.groups(),
                        tokens[row] % kPanelOutputs, output[row]);
  });
}

}  // namespace braid
