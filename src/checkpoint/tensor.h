// Tensors as they lie in a checkpoint's files, whatever the files' format.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"

namespace braid {

using Shape = std::vector<std::int64_t>;

// "[2048, 1024]".
std::string to_string(const Shape& shape);

enum class TensorType { kFloat32, kFloat16, kBfloat16, kUnsupported };

// The bytes of `count` consecutive elements.
std::uint64_t stored_bytes(TensorType type, std::uint64_t count);
// Turns `count` consecutive elements into floats, exactly.
void widen(TensorType type, const std::byte* stored, std::int64_t count, float* values);

// Its bytes lie inside its file, unless its type is not supported.
struct Tensor {
  std::string name;  // in the file
  std::string type_name;
  TensorType type = TensorType::kUnsupported;
  Shape shape;
  std::shared_ptr<const InputFile> file;
  std::uint64_t offset = 0;

  // Throws kBadCheckpoint: the file, the tensor's name, and then `complaint`.
  [[noreturn]] void refuse(std::string_view complaint) const;
};

// The text model's tensors, by the names that follow the prefix: "layers.0.mlp.up_proj.weight", "lm_head.weight".
struct Checkpoint {
  std::string source;  // for messages
  std::string prefix;  // the same
  std::map<std::string, Tensor, std::less<>> tensors;

  const Tensor* find(std::string_view name) const;
};

inline constexpr const char* kEmbeddingName = "embed_tokens.weight";
inline constexpr const char* kHeadName = "lm_head.weight";

}  // namespace braid
