#include "layers/operand.h"

#include <algorithm>

namespace braid {
namespace {

using kernels::InputBlock;
using kernels::InputForm;
using kernels::InputGroup;
using kernels::kGroupInputs;

Operand with_codes(Workspace& workspace, Rows floats, InputForms forms) {
  Operand operand{floats};
  const std::size_t rows = floats.count;
  if (forms.groups) operand.groups = workspace.take<InputGroup>(rows * operand.groups_per_row()).data();
  if (forms.blocks) operand.blocks = workspace.take<InputBlock>(rows * operand.blocks_per_row()).data();
  return operand;
}

}  // namespace

void InputForms::add(InputForm form) {
  (form == InputForm::kFloats ? floats : form == InputForm::kGroups ? groups : blocks) = true;
}

Operand Operand::slice(int first, int rows) const {
  return {floats.slice(first, rows), groups != nullptr ? groups + std::ptrdiff_t{first} * groups_per_row() : nullptr,
          blocks != nullptr ? blocks + std::ptrdiff_t{first} * blocks_per_row() : nullptr};
}

ScratchNeed operand_need(int width) {
  const Operand row{{.width = width}};
  return ScratchNeed::rows_of({width}) + ScratchNeed{.row_bytes = row.groups_per_row() * sizeof(InputGroup) +
                                                                  row.blocks_per_row() * sizeof(InputBlock)};
}

Operand prepare(Workspace& workspace, Rows input, const RmsNorm* norm, InputForms forms) {
  const kernels::KernelSet& kernels = workspace.kernels();
  const Operand operand =
      with_codes(workspace, norm != nullptr ? workspace.take_rows(input.count, input.width) : input, forms);
  const int groups = operand.groups_per_row();
  workspace.for_each_row(Operation::kInputs, input.count, [&](int row, int /*thread*/) {
    const Operand own = operand.slice(row, 1);
    float* const values = own.floats[0];
    if (norm != nullptr) norm->apply(kernels.rows, input[row], values);
    std::fill(values + input.width, values + groups * kGroupInputs, 0.0F);
    if (forms.groups) kernels.matmul.quantize_groups(values, groups, own.groups);
    if (forms.blocks) kernels.matmul.quantize_blocks(values, groups, own.blocks);
  });
  return operand;
}

Operand gather(Workspace& workspace, const Operand& source, std::span<const int> rows, InputForms forms) {
  const Operand operand =
      with_codes(workspace, workspace.take_rows(static_cast<int>(rows.size()), source.floats.width), forms);
  workspace.for_each_row(Operation::kRouting, operand.floats.count, [&](int row, int /*thread*/) {
    const Operand from = source.slice(rows[row], 1), to = operand.slice(row, 1);
    if (forms.floats) std::copy_n(from.floats[0], from.groups_per_row() * kGroupInputs, to.floats[0]);
    if (forms.groups) std::copy_n(from.groups, from.groups_per_row(), to.groups);
    if (forms.blocks) std::copy_n(from.blocks, from.blocks_per_row(), to.blocks);
  });
  return operand;
}

}  // namespace braid
