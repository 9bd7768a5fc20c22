// Which format each matrix gets in memory.
#pragma once

#include "braid/options.h"
#include "checkpoint/tensor.h"
#include "checkpoint/weight.h"

namespace braid {

// Sets the format of every matrix. The tensors have passed match_tensors(). Without a checkpoint, it assumes bfloat16.
void choose_formats(const WeightList& weights, DType dtype, Quantization quantization, const Checkpoint* checkpoint);

// "8-bit (Q8_0)", "4-bit (Q4_K, Q6_K)" or "floats (BF16)".
std::string describe_formats(const WeightList& weights);

}  // namespace braid
