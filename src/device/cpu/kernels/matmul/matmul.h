// Rows of inputs times a packed weight matrix. Each output is summed along the inputs from first to last, however many
// rows there are.
#pragma once

#include "device/cpu/kernels/matmul/formats.h"

namespace braid::kernels {

inline constexpr int kMaxProductRows = 192;

// 32 inputs of one row, in 8 bits: input = code * scale. No code is -128.
struct InputGroup {
  std::int8_t codes[kGroupInputs];
  float scale;
  std::int32_t offset;  // -128 times the sum of the codes
};

// The same for 256 inputs, or for the fewer groups that end a row.
struct alignas(64) InputBlock {
  std::int8_t codes[kSuperInputs];
  std::int16_t sums_of_16[kSuperInputs / 16];
  std::int16_t sums_of_32[kSuperGroups];
  float scale;
  bool is_mild;  // only a hint: the set that made it can sum two steps of IQ2's values at once
};

enum class InputForm { kFloats, kGroups, kBlocks };

// One panel times some rows.
struct PanelProduct {
  WeightFormat format;
  const void* panel;
  int groups;
  const void* input;            // in the format's InputForm
  std::ptrdiff_t input_stride;  // from row to row, in those elements
  int rows;
  float* output;  // 32 floats of each row
  std::ptrdiff_t output_stride;
  bool accumulate;  // add to the output, instead of replacing it
};

struct MatmulKernels {
  // While they work, these fetch the bytes that follow the panel, since those are nearly always next.
  void (*multiply_floats)(const PanelProduct& product);
  void (*multiply_codes)(const PanelProduct& product);
  // A value that is not finite makes its scale so too.
  void (*quantize_groups)(const float* values, int groups, InputGroup* output);
  void (*quantize_blocks)(const float* values, int groups, InputBlock* output);

  void multiply(const PanelProduct& product) const {
    (code_bits(product.format) == 0 ? multiply_floats : multiply_codes)(product);
  }
};

const MatmulKernels& plain_matmul_kernels();

}  // namespace braid::kernels
