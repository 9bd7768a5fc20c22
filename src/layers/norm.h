// RMS normalisation.
#pragma once

#include <cmath>

#include "checkpoint/weight.h"
#include "kernels/rows/rows.h"

namespace braid {

struct RmsNorm {
  Vector weights;
  float epsilon = 0;

  int size() const { return static_cast<int>(weights.shape.front()); }

  // `output` may be `values`.
  void apply(const kernels::RowKernels& kernels, const float* values, float* output) const {
    const float mean_square = kernels.sum_of_squares(values, size()) / static_cast<float>(size());
    kernels.scale(values, 1 / std::sqrt(mean_square + epsilon), weights.data, size(), output);
  }
};

// How a family stores its norms.
struct NormStyle {
  float epsilon = 0;
  Vector::Form form = Vector::Form::kAsStored;

  RmsNorm make(const std::string& name, int size) const { return {{name + ".weight", {size}, form}, epsilon}; }
};

}  // namespace braid
