// What a tile of a product works on: some rows, some outputs, and up to 256 inputs, whose weights stay in the
// first-level cache for all rows.
#pragma once

#include "device/cpu/kernels/matmul/matmul.h"
#include "device/cpu/kernels/sets/vector_math.h"

namespace braid::kernels {

// Asks for the coming weights a little at a time, so that memory never rests while the processor computes.
struct Prefetcher {
  const char* next;
  const char* end;
  int lines;

  // Once for each group of each tile.
  [[gnu::always_inline]] void advance() {
    if (next >= end) return;
    for (int line = 0; line < lines; ++line, next += 64) __builtin_prefetch(next, 0, 2);
  }
};

struct TileWork {
  const void* weights;
  int groups;
  const void* input;  // the first row's, for these weights
  std::ptrdiff_t input_stride;
  float (*sums)[kPanelOutputs];
  Prefetcher prefetcher;
};

}  // namespace braid::kernels
