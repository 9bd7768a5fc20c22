// Refuses the keys of a GGUF file that would change the answers, and that braid cannot apply. Both throw
// kBadCheckpoint.
#pragma once

#include <filesystem>

#include "base/json_fwd.h"
#include "checkpoint/gguf/header.h"

namespace braid::gguf {

// For any file: a model, one of its parts or a tower. Such a file's tensors have the usual names, types and shapes.
void refuse_transformed_weights(const Json& metadata, const std::filesystem::path& file);

// The format's own keys for features, if the translation has not applied them. Each is accepted at the value that turns
// it off. `gating` is the architecture's `expert_gating_func`.
void refuse_unapplied_keys(const Header& header, int gating);

}  // namespace braid::gguf
