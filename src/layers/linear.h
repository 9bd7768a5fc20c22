// Matrix products over the rows of a step.
#pragma once

#include <initializer_list>
#include <optional>

#include "checkpoint/weight.h"
#include "layers/norm.h"
#include "layers/workspace.h"

namespace braid {

struct Linear {
  Linear(const std::string& name, int outputs, int inputs, bool has_bias = false);

  void list_weights(WeightList& list);

  Matrix matrix;
  std::optional<Vector> bias;
};

struct Projection {
  const Linear& linear;
  Rows output;
  bool accumulate = false;  // add to the output, instead of replacing it
};

// What each of these takes from the workspace, and gives back, for an input of that width.
ScratchNeed projection_need(int inputs);

// Normalises the input if `norm` is set, and multiplies it by all the matrices in one pass.
void project(Workspace& workspace, Rows input, const RmsNorm* norm, std::initializer_list<Projection> projections);

// output = SiLU(gate(input)) * up(input), with the input normalised first.
void project_gated(Workspace& workspace, Rows input, const RmsNorm& norm, const Linear& gate, const Linear& up,
                   Rows output);

// Makes each row of `output` the matrix's row for its token.
void look_up(Workspace& workspace, const Matrix& embedding, std::span<const int> tokens, Rows output);

}  // namespace braid
