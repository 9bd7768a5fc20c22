// The header of one GGUF file: its metadata and its tensors, under their own names.
#pragma once

#include <filesystem>
#include <vector>

#include "base/json.h"
#include "checkpoint/tensor.h"

namespace braid::gguf {

struct File {
  Json metadata;
  std::vector<Tensor> tensors;  // shapes are outermost first, as in transformers
};

// Takes memory in proportion to the header's real size, whatever it claims. Throws kBadCheckpoint.
File read_file(const std::filesystem::path& path, const FileOpener& open = open_if_present);

// A model, with the tensors of all parts if it is one of NAME-00001-of-0000N.gguf. Only these may be rotated.
File read_parts(const std::filesystem::path& path, const FileOpener& open = open_if_present);

}  // namespace braid::gguf
