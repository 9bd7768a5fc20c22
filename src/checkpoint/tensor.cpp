#include "checkpoint/tensor.h"

#include <fmt/ranges.h>

#include <cstring>

#include "base/error.h"
#include "base/half.h"

namespace braid {
namespace {

template <float (*kToFloat)(std::uint16_t)>
void widen_halves(const std::byte* stored, std::int64_t count, float* values) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, stored + 2 * i, sizeof bits);
    values[i] = kToFloat(bits);
  }
}

}  // namespace

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::uint64_t stored_bytes(TensorType type, std::uint64_t count) {
  return count * (type == TensorType::kFloat32 ? 4 : 2);
}

void widen(TensorType type, const std::byte* stored, std::int64_t count, float* values) {
  BRAID_CHECK(type != TensorType::kUnsupported);
  if (type == TensorType::kFloat32) std::memcpy(values, stored, count * sizeof(float));
  if (type == TensorType::kFloat16) widen_halves<half_to_float>(stored, count, values);
  if (type == TensorType::kBfloat16) widen_halves<bfloat16_to_float>(stored, count, values);
}

void Tensor::refuse(std::string_view complaint) const {
  fail(ErrorKind::kBadCheckpoint, "{}: tensor '{}' {}", file->path().string(), printable(name, 200), complaint);
}

const Tensor* Checkpoint::find(std::string_view name) const {
  const auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

}  // namespace braid
