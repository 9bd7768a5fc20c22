// Some files hold each row of a matrix rotated, since such rows lose less when they are rounded. Its inputs must then
// be rotated in the same way, and the rows of an embedding back.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "checkpoint/weight.h"

namespace braid {

inline constexpr int kMaxRotationBlock = 8192;  // a card holds one in shared memory

// A row's values are put in order and given their signs. Then each block is multiplied by Sylvester's Hadamard matrix,
// and divided by the root of its size. The product is made of sums and differences of values 1 apart, then 2, and so
// on.
struct Rotation {
  int block = 0;                       // a power of two, which divides the row
  std::vector<std::uint32_t> negated;  // a bit for each value of the row; empty if none is set
  // If `runs` is above 1, the row is heads of `head_size` that take turns for so many runs, which the order gathers.
  int runs = 1;
  int head_size = 0;

  float factor() const { return 1 / std::sqrt(static_cast<float>(block)); }
};

enum class Turning { kForth, kBack };  // back is only for a rotation that keeps the order

// Gives each matrix the rotation of its tensor. They have passed match_tensors(). Throws kBadCheckpoint.
void mark_rotations(const WeightList& weights, const Checkpoint& checkpoint);

}  // namespace braid
