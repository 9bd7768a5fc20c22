#include "device/cpu/products.h"

#include <algorithm>
#include <array>

#include "device/cpu/cpu_device.h"
#include "device/cpu/kernels/matmul/pack.h"
#include "device/cpu/packing.h"

namespace braid::cpu {
namespace {

using kernels::kMaxProductRows;
using kernels::kPanelOutputs;

// A block of input rows stays in the second-level cache while every panel passes over it.
constexpr int kBlockInputs = 200 << 10;
constexpr int kFewestBlockRows = 48, kMostBlockRows = 96;
static_assert(kMostBlockRows <= kMaxProductRows);
// A task reads at least so many inputs of a panel's outputs, so that claiming it costs nothing beside it.
constexpr int kTaskInputs = 2048;
static_assert(kBandOutputs == kPanelOutputs);

int panel_count(const Product& product) {
  return product.bands.empty() ? panels_of(product.linear->matrix) : static_cast<int>(product.bands.size());
}

// How a product is cut: its rows into blocks, and each block's panels into tasks.
struct Cut {
  explicit Cut(const Product& product) {
    const int rows = product.output.count, inputs = product.linear->matrix.inputs;
    blocks = divide_up(rows, std::clamp(kBlockInputs / inputs, kFewestBlockRows, kMostBlockRows));
    task_panels =
        static_cast<int>(divide_up<std::int64_t>(kTaskInputs, std::int64_t{std::max(inputs, 32)} * divide_up(rows, 8)));
    block_tasks = divide_up(panel_count(product), task_panels);
  }

  int blocks;
  int task_panels;
  int block_tasks;
};

// `output` is the panel's part of the first row.
void multiply_panel(const kernels::KernelSet& kernels, const Linear& linear, int panel, const Operand& input,
                    float* output, std::ptrdiff_t output_stride, bool accumulate) {
  const Matrix& matrix = linear.matrix;
  const std::array<std::pair<const void*, std::ptrdiff_t>, 3> forms{{{row_of(input.floats, 0), input.floats.stride},
                                                                     {input.groups, input.groups_per_row()},
                                                                     {input.blocks, input.blocks_per_row()}}};
  const auto [values, stride] = forms[static_cast<int>(kernels::input_form(matrix.format))];
  kernels.matmul.multiply({matrix.format, panel_of(matrix, panel), groups_of(matrix), values, stride,
                           input.floats.count, output, output_stride, accumulate});
  for (int row = 0; (linear.bias || linear.gain != 1) && row < input.floats.count; ++row) {
    float* const own = output + row * output_stride;
    if (linear.bias) {
      kernels.rows.blend(own, linear.gain, floats_of(*linear.bias) + panel * kPanelOutputs, linear.gain, kPanelOutputs);
    } else {
      kernels.rows.scale(own, linear.gain, nullptr, kPanelOutputs, own);
    }
  }
}

// For one row of a panel. It may overwrite the gates.
void apply_gate(const kernels::RowKernels& kernels, const Product& product, const float* values, float* gates,
                float* output) {
  const GateLimits limits = product.limits;
  if (!limits) return kernels.gate(product.activation, values, gates, kPanelOutputs, output);
  for (int i = 0; i < kPanelOutputs; ++i) gates[i] = limits.bound_input(gates[i]);
  kernels.activate(product.activation, gates, kPanelOutputs);
  for (int i = 0; i < kPanelOutputs; ++i) output[i] = limits.bound_value(values[i]) * limits.bound_gate(gates[i]);
}

void run_task(const kernels::KernelSet& kernels, const FedProduct& product, int task) {
  const Cut cut(product);
  const std::int64_t block = task / cut.block_tasks, all_rows = product.output.count;
  const auto first_row = static_cast<int>(all_rows * block / cut.blocks);
  const int rows = static_cast<int>(all_rows * (block + 1) / cut.blocks) - first_row;
  const Operand input = product.input.slice(first_row, rows);
  const int first = task % cut.block_tasks * cut.task_panels;
  for (int index = first; index < std::min(first + cut.task_panels, panel_count(product)); ++index) {
    const int panel = product.bands.empty() ? index : product.bands[index];
    float* const output = row_of(product.output, first_row) + panel * kPanelOutputs;
    if (product.gate == nullptr) {
      multiply_panel(kernels, *product.linear, panel, input, output, product.output.stride, product.accumulate);
      for (int row = 0; product.activation != Activation::kNone && row < rows; ++row)
        kernels.rows.activate(product.activation, output + row * product.output.stride, kPanelOutputs);
      continue;
    }
    alignas(64) float gates[kMostBlockRows][kPanelOutputs], values[kMostBlockRows][kPanelOutputs];
    multiply_panel(kernels, *product.gate, panel, input, gates[0], kPanelOutputs, false);
    multiply_panel(kernels, *product.linear, panel, input, values[0], kPanelOutputs, false);
    for (int row = 0; row < rows; ++row)
      apply_gate(kernels.rows, product, values[row], gates[row], output + row * product.output.stride);
  }
}

Work work_of(const Product& product) {
  const Matrix& matrix = product.linear->matrix;
  const std::uint64_t copies = product.gate != nullptr ? 2 : 1;
  const std::uint64_t multiplies =
      copies * std::min(matrix.outputs, panel_count(product) * kPanelOutputs) * matrix.inputs * product.output.count;
  const int bits = code_bits(matrix.format);
  return {matrix.stride_bytes * panel_count(product), bits == 8 ? multiplies : 0, bits % 8 != 0 ? multiplies : 0,
          bits == 0 ? multiplies : 0};
}

}  // namespace

InputForms forms_for(std::span<const FedProduct> products) {
  InputForms forms;
  for (const Product& product : products) forms.add(product);
  return forms;
}

void multiply_all(Workspace& workspace, std::span<FedProduct> products, Operation operation) {
  int tasks = 0;
  for (FedProduct& product : products) {
    const Cut cut(product);
    product.end_task = tasks += cut.blocks * cut.block_tasks;
    workspace.count(operation, work_of(product));
  }
  workspace.for_each(operation, tasks, [&](int task, int /*thread*/) {
    const auto own = std::ranges::upper_bound(products, task, {}, &FedProduct::end_task);
    run_task(workspace.kernels(), *own, task - (own == products.begin() ? 0 : std::prev(own)->end_task));
  });
}

void CpuDevice::multiply(Rows input, const RmsNorm* norm, std::span<const Product> products, Operation operation) {
  const Scratch::Scope scope(scratch());
  const Operand operand = Operand::for_input(workspace_, input, norm);
  if (workspace_.only_counts()) return;
  std::array<FedProduct, kMaxProducts> room;
  const std::span<FedProduct> fed(room.begin(), products.size());
  std::ranges::transform(products, fed.begin(), [&](const Product& product) { return FedProduct{product, operand}; });
  operand.prepare(workspace_, forms_for(fed), input, norm);
  multiply_all(workspace_, fed, operation);
}

}  // namespace braid::cpu
