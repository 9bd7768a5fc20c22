// Finds the text model's tensors in a folder of safetensors files. It reads the headers alone.
#pragma once

#include <filesystem>

#include "checkpoint/config.h"
#include "checkpoint/tensor.h"

namespace braid {

// How many rows and columns of an FP8 matrix share a factor.
struct Float8Block {
  int rows = 128;
  int columns = 128;
};

bool has_safetensors(const std::filesystem::path& folder);

// Both throw kBadCheckpoint.

// It refuses a `quantization_config` for anything else.
Float8Block read_float8_block(const Config& config);
// Reads model.safetensors, or else the shards that its index names, and no other file.
Checkpoint open_safetensors(const std::filesystem::path& folder, Float8Block block = {});

}  // namespace braid
