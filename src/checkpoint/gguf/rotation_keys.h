// The keys "prism.hadamard.*", which say how a file's matrices are rotated.
#pragma once

#include <string>

#include "checkpoint/gguf/file.h"

namespace braid::gguf {

// Gives the tensors their rotations, and removes the keys that it has applied. Throws kBadCheckpoint.
void take_rotation_keys(File& file, const std::string& source);

}  // namespace braid::gguf
