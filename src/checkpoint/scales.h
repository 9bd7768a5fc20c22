// Safetensors keep a quantised matrix as codes and scales under several names. This makes one tensor of them.
#pragma once

#include <map>
#include <string>

#include "checkpoint/quantization_config.h"
#include "checkpoint/tensor.h"

namespace braid {

// FP8 gets its factors, and 4-bit floats become tensors of the types MXFP4 and NVFP4. Scales for activations and for
// the cache are dropped, since braid rounds neither in that way. Throws kBadCheckpoint.
void join_scales(std::map<std::string, Tensor>& tensors, Float8Block block);

}  // namespace braid
