// The convolution, for any `Simd` type.
#pragma once

#include "device/cpu/kernels/conv/conv.h"
#include "device/cpu/kernels/sets/vector_math.h"

namespace braid::kernels {

template <class Simd>
class VectorConv {
 public:
  static ConvKernels kernels() { return {convolve}; }

 private:
  using Floats = typename Simd::Floats;
  using Math = VectorMath<Simd>;

  // A count of taps that the compiler knows lets it unroll them. These are the released models'.
  static void convolve(const ConvRun& run) {
    if (run.dilation == 1) {
      if (run.taps == 3) return convolve_with(run, Constant<3>{}, Constant<1>{});
      if (run.taps == 4) return convolve_with(run, Constant<4>{}, Constant<1>{});
      if (run.taps == 7) return convolve_with(run, Constant<7>{}, Constant<1>{});
    }
    convolve_with(run, run.taps, run.dilation);
  }

  template <class Taps, class Dilation>
  [[gnu::flatten]] static void convolve_with(const ConvRun run, Taps taps, Dilation dilation) {
    constexpr int kTokensAhead = 4;  // rows are too far apart for the processor to foresee them
    float* values = run.values;
    for (int token = 0; token < run.tokens; ++token, values += run.value_stride) {
      Math::for_vectors(run.channels, [&](int at, int lanes) {
        if (token + kTokensAhead < run.tokens) __builtin_prefetch(values + kTokensAhead * run.value_stride + at);
        Floats newer = Math::load(values + at, lanes);
        Floats sum = newer * Math::load(run.weights + (taps - 1) * run.weight_stride + at, lanes);
        for (int tap = taps - 2; tap >= 0; --tap) {
          for (int place = dilation - 1; place >= 0; --place) {
            float* cell = run.history + (tap * dilation + place) * run.channels + at;
            const Floats older = Math::load(cell, lanes);
            Math::store(cell, newer, lanes);
            newer = older;
          }
          sum = Simd::fma(newer, Math::load(run.weights + tap * run.weight_stride + at, lanes), sum);
        }
        if (run.biases != nullptr) sum += Math::load(run.biases + at, lanes);
        sum =
            run.gates != nullptr ? sum * Math::load(run.gates + token * run.value_stride + at, lanes) : Math::silu(sum);
        Math::store(values + at, sum, lanes);
      });
    }
  }
};

}  // namespace braid::kernels
