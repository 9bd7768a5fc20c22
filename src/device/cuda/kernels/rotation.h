// Rotates rows, as checkpoint/rotation.h defines it.
#pragma once

#include "device/cuda/kernels/common.h"

namespace braid::cuda {

BRAID_INLINE float with_sign(const std::uint32_t* negated, int index, float value) {
  return negated == nullptr ? value : float_of(bits_of(value) ^ load(negated + index / 32) >> index % 32 << 31);
}

// Its shared memory holds the block, so the output may be the input if the order is kept.
BRAID_INLINE void run(const Rotate& given) {
  const int size = static_cast<int>(given.block), first = block_y() * size;
  float* const values = as<float>(shared_memory());
  for (int i = thread_index(); i < size; i += block_threads()) {
    const int index = first + i, head = index / given.head_size;
    const int source = (head % given.run_heads * given.runs + head / given.run_heads) * given.head_size;
    values[i] =
        with_sign(given.negated_before, index, load(given.input.row(block_x()) + source + index % given.head_size));
  }
  for (int step = 1; step < size; step *= 2) {
    sync_block();
    for (int pair = thread_index(); pair < size / 2; pair += block_threads()) {
      const int low = 2 * pair - (pair & (step - 1));
      const float one = values[low], other = values[low + step];
      values[low] = one + other;
      values[low + step] = one - other;
    }
  }
  sync_block();
  for (int i = thread_index(); i < size; i += block_threads())
    store(given.output.row(block_x()) + first + i, with_sign(given.negated_after, first + i, values[i] * given.factor));
}

}  // namespace braid::cuda
