// A draft head that lies in a GGUF file of its own.
#pragma once

#include <filesystem>

#include "base/files.h"
#include "checkpoint/config.h"
#include "checkpoint/tensor.h"

namespace braid::gguf {

// The head's tensors alone. `config` is the translated one of the model. Throws kBadCheckpoint, also if the file was
// made for another model.
Checkpoint open_draft_file(const std::filesystem::path& path, const Config& config,
                           const FileOpener& open = open_if_present);

}  // namespace braid::gguf
