// Activations: one row of floats for each token of a step.
#pragma once

#include <cstddef>

#include "base/numbers.h"
#include "kernels/matmul/matmul.h"

namespace braid {

// A view. Each row has room up to a whole panel past its width.
struct Rows {
  float* data = nullptr;
  int count = 0;
  int width = 0;

  // One cache line more than it needs, so that a column does not fall into one set of the cache.
  static constexpr std::ptrdiff_t stride_for(std::ptrdiff_t width) {
    return round_up<std::ptrdiff_t>(width, kernels::kPanelOutputs) + 16;
  }

  std::ptrdiff_t stride() const { return stride_for(width); }
  float* operator[](int row) const { return data + row * stride(); }
  Rows slice(int first, int rows) const { return {(*this)[first], rows, width}; }
};

}  // namespace braid
