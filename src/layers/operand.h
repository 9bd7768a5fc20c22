// The input of matrix products, in each form that their weights read.
#pragma once

#include <span>

#include "layers/norm.h"
#include "layers/workspace.h"

namespace braid {

struct InputForms {
  bool floats = false;
  bool groups = false;
  bool blocks = false;

  void add(kernels::InputForm form);
};

// A view. A form that nothing asked for is null.
struct Operand {
  Rows floats;
  kernels::InputGroup* groups = nullptr;
  kernels::InputBlock* blocks = nullptr;

  int groups_per_row() const { return divide_up(floats.width, kernels::kGroupInputs); }
  int blocks_per_row() const { return divide_up(floats.width, kernels::kSuperInputs); }
  Operand slice(int first, int rows) const;
};

// What each of these takes from the workspace, for each row of its result.
ScratchNeed operand_need(int width);

// Normalises the rows if `norm` is set, and quantises them. It may write to their padding.
Operand prepare(Workspace& workspace, Rows input, const RmsNorm* norm, InputForms forms);
// Those rows of `source`, in that order.
Operand gather(Workspace& workspace, const Operand& source, std::span<const int> rows, InputForms forms);

}  // namespace braid
