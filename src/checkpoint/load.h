// Reads a checkpoint's tensors into one region of memory, in the form that the kernels read.
#pragma once

#include "base/memory.h"
#include "base/thread_pool.h"
#include "braid/options.h"
#include "checkpoint/tensor.h"
#include "checkpoint/weight.h"

namespace braid {

// What load_weights() will take. Without a checkpoint, it assumes one in bfloat16.
std::uint64_t loaded_bytes(const WeightList& weights, DType dtype, const Checkpoint* checkpoint);

// Points each weight into the memory that it returns. The tensors have passed match_tensors(). Beside the result, each
// thread holds one panel at a time.
Mapping load_weights(const WeightList& weights, DType dtype, const Checkpoint& checkpoint, ThreadPool& pool);

}  // namespace braid
