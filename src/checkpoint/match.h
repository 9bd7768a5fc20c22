// Checks a checkpoint's tensors against the weights that its config asks for, before any is read.
#pragma once

#include "checkpoint/tensor.h"
#include "checkpoint/weight.h"

namespace braid {

// Throws kBadCheckpoint if it is missing or has another shape or an unknown type.
void match_tensor(const Checkpoint& checkpoint, const std::string& name, const Shape& shape);
// Throws kBadCheckpoint if a weight is missing or has another shape or an unknown type, or if a layer has a tensor
// that nothing would use.
void match_tensors(const WeightList& weights, const Checkpoint& checkpoint);

// Whether the two hold the same bytes. It reads both, as far as they agree.
bool same_contents(const Tensor& left, const Tensor& right);

}  // namespace braid
