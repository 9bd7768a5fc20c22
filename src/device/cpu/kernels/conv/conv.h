// A causal depthwise convolution along tokens.
#pragma once

#include <cstddef>

namespace braid::kernels {

// Some channels of some consecutive tokens.
struct ConvRun {
  float* values;  // [token][channel]: the inputs, which the outputs replace
  std::ptrdiff_t value_stride;
  int tokens;
  int channels;
  const float* weights;  // [tap][channel]; the last tap multiplies the current token
  std::ptrdiff_t weight_stride;
  int taps;
  // [(taps - 1) * dilation][channels]: the inputs before the first token, oldest first. It is brought up to date.
  float* history;
  const float* biases = nullptr;  // [channel], if it has any
  const float* gates = nullptr;   // laid out as `values`; if set, they multiply the outputs, which otherwise get SiLU
  int dilation = 1;               // the tokens from one tap to the next
};

struct ConvKernels {
  void (*convolve)(const ConvRun& run);
};

const ConvKernels& plain_conv_kernels();

}  // namespace braid::kernels
