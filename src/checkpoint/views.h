// Tensors that are made from others when they are read, for checkpoints that store a weight in another shape.
// All throw kBadCheckpoint if the shapes do not allow it.
#pragma once

#include <span>

#include "checkpoint/tensor.h"

namespace braid {

// The rows `first`, `first + 2` and so on.
Tensor every_other_row(const Tensor& tensor, int first);
// Of a matrix. It is held in memory from the reading of its first row to that of its last.
Tensor transposed(const Tensor& matrix);
// The rows of each, one after another.
Tensor concatenated(std::span<const Tensor> parts);

}  // namespace braid
