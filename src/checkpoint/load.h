// Reads a checkpoint's tensors into one region of memory, in the form that the kernels read.
#pragma once

#include "base/memory.h"
#include "base/thread_pool.h"
#include "checkpoint/tensor.h"
#include "checkpoint/weight.h"
#include "kernels/rounding/rounding.h"

namespace braid {

// In all of these, the matrices have their formats.

// Points each weight at its place after `base`, unless that is null. Returns the size of all.
std::uint64_t lay_out(const WeightList& weights, const std::byte* base);

// Points each weight into the memory that it returns. Beside the result, each thread holds one panel at a time.
Mapping pack_weights(const WeightList& weights, const Checkpoint& checkpoint, const kernels::RoundingKernels& rounding,
                     ThreadPool& pool);

}  // namespace braid
