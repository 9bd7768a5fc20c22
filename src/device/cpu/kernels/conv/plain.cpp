#include <utility>

#include "device/cpu/kernels/conv/conv.h"
#include "device/cpu/kernels/plain_math.h"

namespace braid::kernels {
namespace {

void convolve(const ConvRun& run) {
  for (int token = 0; token < run.tokens; ++token) {
    for (int channel = 0; channel < run.channels; ++channel) {
      float& value = run.values[token * run.value_stride + channel];
      const auto weight = [&](int tap) { return run.weights[tap * run.weight_stride + channel]; };
      float newer = value, sum = newer * weight(run.taps - 1);
      for (int place = (run.taps - 1) * run.dilation - 1; place >= 0; --place) {
        std::swap(newer, run.history[place * run.channels + channel]);
        if (place % run.dilation == 0) sum = plain::fused(newer, weight(place / run.dilation), sum);
      }
      if (run.biases != nullptr) sum += run.biases[channel];
      value = run.gates != nullptr ? sum * run.gates[token * run.value_stride + channel] : plain::Math::silu(sum);
    }
  }
}

}  // namespace

const ConvKernels& plain_conv_kernels() {
  static constexpr ConvKernels kKernels{convolve};
  return kKernels;
}

}  // namespace braid::kernels
