// Refuses what a folder may hold that would change the answers, and that braid cannot apply. All throw kBadCheckpoint.
#pragma once

#include <filesystem>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/tensor.h"

namespace braid {

// An adapter's files beside the weights, or its tensors among them.
void refuse_adapter(const std::filesystem::path& folder);
void refuse_adapter(const std::vector<Tensor>& tensors);

// Files, and keys of config.json, that mean the same in every family.
void refuse_unsupported_settings(const std::filesystem::path& folder, const Config& config);

}  // namespace braid
