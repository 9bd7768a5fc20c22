// Rows of inputs times a packed weight matrix.
//
// A matrix is cut into panels of 32 outputs, one output to a vector lane, and padded with zeros to whole panels and
// whole groups of 32 inputs. A panel lies in memory in the order in which it is read. Each output is summed along the
// inputs from first to last, however many rows there are.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/elements.h"

namespace braid::kernels {

inline constexpr int kPanelOutputs = 32;
inline constexpr int kGroupInputs = 32;

enum class WeightFormat {
  kQ8,        // a panel is one Q8Block for each group of inputs
  kBfloat16,  // a panel is [input][output]
  kFloat32,   // the same
};

// The numbers of GGUF's Q8_0, for one group of inputs of one panel: weight = (code - 128) * scale.
struct Q8Block {
  std::uint8_t codes[kGroupInputs / 4][kPanelOutputs][4];
  Half scales[kPanelOutputs];
};

// 32 inputs of one row, in 8 bits: input = code * scale. No code is -128.
struct InputGroup {
  std::int8_t codes[kGroupInputs];
  float scale;
  std::int32_t offset;  // -128 times the sum of the codes
};

// One panel times some rows.
struct PanelProduct {
  const void* panel;
  int groups;
  const void* input;            // InputGroups for Q8, else floats
  std::ptrdiff_t input_stride;  // from row to row, in those elements
  int rows;
  float* output;  // 32 floats of each row
  std::ptrdiff_t output_stride;
  bool accumulate;  // add to the output, instead of replacing it
};

// While they work, these fetch the bytes that follow the panel, since those are nearly always next.
struct MatmulKernels {
  void (*multiply_q8)(const PanelProduct& product);
  void (*multiply_bfloat16)(const PanelProduct& product);
  void (*multiply_float32)(const PanelProduct& product);
  // A value that is not finite makes its group's scale so too.
  void (*quantize)(const float* values, int groups, InputGroup* output);
};

const MatmulKernels& plain_matmul_kernels();

}  // namespace braid::kernels
