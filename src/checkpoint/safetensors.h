// Finds the text model's tensors in a folder of safetensors files. It reads the headers alone.
#pragma once

#include <filesystem>
#include <vector>

#include "checkpoint/tensor.h"

namespace braid {

// Every tensor of one file. Throws kBadCheckpoint.
std::vector<Tensor> read_safetensors_header(const std::filesystem::path& path);

// Reads model.safetensors, or else the shards that its index names, and no other file. Throws kBadCheckpoint.
Checkpoint open_safetensors(const std::filesystem::path& folder);

}  // namespace braid
