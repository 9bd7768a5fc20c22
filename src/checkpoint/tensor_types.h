// The element types of stored tensors, and how each becomes floats or a weight format's codes without rounding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "checkpoint/weight_format.h"

namespace braid {

struct TensorType {
  std::string_view name;
  int block_elements;  // a row is a whole number of blocks
  int block_bytes;
  // The format that holds it exactly. Only FP8 has none.
  std::optional<WeightFormat> format;
  // For a quantised type: one block of its format, from the stored blocks of its first `groups` groups.
  void (*decode_block)(const std::uint8_t* stored, int groups, RowBlock& block);
  // For any other, whose blocks are single numbers.
  void (*widen_blocks)(const std::uint8_t* stored, std::int64_t count, float* values);

  bool is_quantized() const { return block_elements > 1; }
  std::uint64_t bytes_of(std::uint64_t elements) const { return elements / block_elements * block_bytes; }
  void widen(const std::byte* stored, std::int64_t elements, float* values) const;
};

// By its name in safetensors or GGUF, such as "BF16" or "Q4_K". Null if braid cannot read it.
const TensorType* find_tensor_type(std::string_view name);

inline constexpr std::string_view kFloat8Name = "F8_E4M3";

}  // namespace braid
