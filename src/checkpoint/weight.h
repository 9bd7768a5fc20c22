// The weights that a model asks for. Each is described from the config first, and points at its numbers once loaded.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "checkpoint/tensor.h"
#include "kernels/matmul/matmul.h"

namespace braid {

// Stored as [outputs, inputs].
struct Matrix {
  std::string name;
  int outputs = 0;
  int inputs = 0;
  bool stays_float = false;  // too small to matter, and too sensitive to round

  kernels::WeightFormat format{};
  const std::byte* data = nullptr;
  std::size_t panel_stride = 0;

  int panels() const { return divide_up(outputs, kernels::kPanelOutputs); }
  int groups() const { return divide_up(inputs, kernels::kGroupInputs); }
  const std::byte* panel(int index) const { return data + index * panel_stride; }
};

// Always loaded as f32, and followed by zeros up to a whole panel.
struct Vector {
  enum class Form {
    kAsStored,
    kPlusOne,      // a zero-centred norm
    kNegativeExp,  // a decay rate from its logarithm
    kTapsFirst,    // a convolution, from [channels, 1, taps] to [taps, channels]
  };

  std::string name;
  Shape shape;
  Form form = Form::kAsStored;

  const float* data = nullptr;

  std::int64_t size() const;
};

// In the order in which a step reads them, which is also their order in memory.
struct WeightList {
  // The matrices of one entry have as many panels, and are read in turns: a panel of each, and then the next.
  std::vector<std::vector<Matrix*>> matrices;
  std::vector<Vector*> vectors;

  void add(Matrix& matrix) { matrices.push_back({&matrix}); }
  void add(Vector& vector) { vectors.push_back(&vector); }
};

}  // namespace braid
