// A vision tower's settings and tensors, from a model's folder or from a GGUF file, in transformers' terms.
#pragma once

#include <filesystem>
#include <optional>

#include "checkpoint/config.h"
#include "checkpoint/tensor.h"

namespace braid {

struct TowerFiles {
  Config tower;      // as `vision_config`
  Config processor;  // as preprocessor_config.json
  // By the names after "visual.". The patch embedding is a matrix, or one for each frame: "patch_embed.proj.weight",
  // then "patch_embed.proj.1.weight". A block has "attn.qkv", or "attn.q", "attn.k" and "attn.v".
  Checkpoint checkpoint;
  int patch_parts = 1;
  bool joins_qkv = true;
};

// Both read headers alone, and throw kBadCheckpoint.

// Empty if the config or the weights have no tower.
std::optional<TowerFiles> open_tower(const std::filesystem::path& folder, const Config& config);
// An `mmproj` file, or a model that holds its own tower.
TowerFiles open_mmproj(const std::filesystem::path& file);

}  // namespace braid
