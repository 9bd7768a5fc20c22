// The narrow float types, as kernels see them in memory.
#pragma once

#include <cstdint>

namespace braid::kernels {

enum class Half : std::uint16_t {};
enum class Bfloat16 : std::uint16_t {};

}  // namespace braid::kernels
