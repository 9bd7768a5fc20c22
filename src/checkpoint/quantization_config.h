// What a safetensors model's settings say of how its weights were quantised. The tensors themselves say the rest.
// All throw kBadCheckpoint.
#pragma once

#include <filesystem>

#include "checkpoint/config.h"

namespace braid {

// How many rows and columns of an FP8 matrix share a factor, if the config says so.
struct Float8Block {
  int rows = 0;
  int columns = 0;
};
Float8Block read_float8_block(const Config& config);

// Reads `quantization_config`, and NVIDIA's hf_quant_config.json in the folder. False if neither is there. It refuses
// all but FP8, MXFP4 and NVFP4.
bool check_quantization(const std::filesystem::path& folder, const Config& config);

}  // namespace braid
