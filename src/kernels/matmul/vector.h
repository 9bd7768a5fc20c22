// The matrix products, for any `Simd` type.
#pragma once

#include "kernels/matmul/matmul.h"
#include "kernels/sets/vector_math.h"

namespace braid::kernels {

template <class Simd>
class VectorMatmul {
 public:
  static MatmulKernels kernels() { return {multiply_q8, multiply_floats<Bfloat16>, multiply_floats<float>, quantize}; }

 private:
  using Floats = typename Simd::Floats;
  using Integers = typename Simd::Integers;
  static constexpr int kLanes = Simd::kLanes;
  static constexpr int kPanelVectors = kPanelOutputs / kLanes;
  static constexpr int kLineBytes = 64;

  // Asks for the next panel a little at a time, over all the passes through this one, so that memory never rests
  // while the processor computes. With one pass there is nothing to hide behind, and it stays a fixed way ahead.
  class Prefetcher {
   public:
    Prefetcher(const PanelProduct& product, int group_bytes, int passes)
        : next_(static_cast<const char*>(product.panel) + (passes == 1 ? 4096 : product.groups * group_bytes)),
          lines_((group_bytes / kLineBytes + passes - 1) / passes),
          end_(next_ + product.groups * group_bytes) {}

    // Once for each group of each pass.
    void advance() {
      if (next_ >= end_) return;
      for (int line = 0; line < lines_; ++line, next_ += kLineBytes) __builtin_prefetch(next_, 0, 2);
    }

   private:
    const char* next_;
    int lines_;
    const char* end_;
  };

  // A tile with few rows has registers for the whole width of the panel.
  static constexpr int vectors_for(int rows, int most_rows, int vectors) {
    return vectors >= kPanelVectors || rows * kPanelVectors <= most_rows * vectors ? kPanelVectors : vectors;
  }

  // Calls tile(rows, vectors, first_row, first_output, prefetcher) until the product is covered.
  template <int kMostRows, int kVectors, class Tile>
  static void cover(const PanelProduct& product, int group_bytes, const Tile& tile) {
    const int tiles = (product.rows + kMostRows - 1) / kMostRows;
    Prefetcher prefetcher(product, group_bytes, tiles * kPanelVectors / vectors_for(product.rows, kMostRows, kVectors));
    for_row_tiles<kMostRows>(product.rows, [&](int first_row, auto rows) {
      constexpr int kWidth = vectors_for(rows, kMostRows, kVectors);
      for (int output = 0; output < kPanelOutputs; output += kWidth * kLanes) {
        tile(rows, Constant<kWidth>{}, first_row, output, prefetcher);
      }
    });
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void write(const PanelProduct& product, int first_row, int first_output,
                                           const Floats (&sums)[kRows][kVectors]) {
    unroll<kRows>([&](auto row) {
      float* output = product.output + (first_row + row) * product.output_stride + first_output;
      unroll<kVectors>([&](auto vector) {
        float* to = output + vector * kLanes;
        Simd::store(to, product.accumulate ? Simd::load(to) + sums[row][vector] : sums[row][vector]);
      });
    });
  }

  template <int kRows, int kVectors>
  [[gnu::noinline, gnu::flatten]] static void q8_tile(const PanelProduct& product, int first_row, int first_output,
                                                      Prefetcher& shared_prefetcher) {
    Prefetcher prefetcher = shared_prefetcher;
    const std::ptrdiff_t stride = product.input_stride;
    const auto* block = static_cast<const Q8Block*>(product.panel);
    const InputGroup* inputs = static_cast<const InputGroup*>(product.input) + first_row * stride;
    Floats sums[kRows][kVectors] = {};
    for (const Q8Block* const end = block + product.groups; block != end; ++block, ++inputs) {
      prefetcher.advance();
      Integers dots[kRows][kVectors];
      unroll<kRows>([&](auto row) {
        unroll<kVectors>([&](auto vector) { dots[row][vector] = Simd::begin_dot(inputs[row * stride]); });
      });
      unroll<kGroupInputs / 4>([&](auto step) {
        typename Simd::Codes weights[kVectors];
        unroll<kVectors>([&](auto vector) {
          weights[vector] = Simd::load_codes(block->codes[step][first_output + vector * kLanes]);
        });
        unroll<kRows>([&](auto row) {
          const Integers four = Simd::splat_inputs(inputs[row * stride].codes + 4 * step);
          unroll<kVectors>(
              [&](auto vector) { dots[row][vector] = Simd::dot(dots[row][vector], weights[vector], four); });
        });
      });
      unroll<kVectors>([&](auto vector) {
        const Floats scales = Simd::load(block->scales + first_output + vector * kLanes);
        unroll<kRows>([&](auto row) {
          const Floats both = scales * inputs[row * stride].scale;
          sums[row][vector] = Simd::fma(Simd::to_floats(dots[row][vector]), both, sums[row][vector]);
        });
      });
    }
    write(product, first_row, first_output, sums);
    shared_prefetcher = prefetcher;
  }

  template <class Weight, int kRows, int kVectors>
  [[gnu::noinline, gnu::flatten]] static void float_tile(const PanelProduct& product, int first_row, int first_output,
                                                         Prefetcher& prefetcher) {
    const std::ptrdiff_t stride = product.input_stride;
    const Weight* weight = static_cast<const Weight*>(product.panel) + first_output;
    const float* input = static_cast<const float*>(product.input) + first_row * stride;
    Floats sums[kRows][kVectors] = {};
    for (int group = 0; group < product.groups; ++group) {
      prefetcher.advance();
      for (int i = 0; i < kGroupInputs; ++i, ++input, weight += kPanelOutputs) {
        Floats weights[kVectors];
        unroll<kVectors>([&](auto vector) { weights[vector] = Simd::load(weight + vector * kLanes); });
        unroll<kRows>([&](auto row) {
          const Floats value = Simd::splat(input[row * stride]);
          unroll<kVectors>(
              [&](auto vector) { sums[row][vector] = Simd::fma(weights[vector], value, sums[row][vector]); });
        });
      }
    }
    write(product, first_row, first_output, sums);
  }

  static void multiply_q8(const PanelProduct& product) {
    cover<Simd::kCodeRows, Simd::kCodeVectors>(
        product, sizeof(Q8Block),
        [&](auto rows, auto vectors, int first_row, int first_output, Prefetcher& prefetcher) {
          q8_tile<rows, vectors>(product, first_row, first_output, prefetcher);
        });
  }

  template <class Weight>
  static void multiply_floats(const PanelProduct& product) {
    cover<Simd::kFloatRows, Simd::kFloatVectors>(
        product, kGroupInputs * kPanelOutputs * sizeof(Weight),
        [&](auto rows, auto vectors, int first_row, int first_output, Prefetcher& prefetcher) {
          float_tile<Weight, rows, vectors>(product, first_row, first_output, prefetcher);
        });
  }

  static void quantize(const float* values, int groups, InputGroup* output) {
    for (InputGroup* const end = output + groups; output != end; ++output, values += kGroupInputs) {
      Floats largest = Simd::load(values);
      for (int i = kLanes; i < kGroupInputs; i += kLanes)
        largest = Simd::max_magnitude(largest, Simd::load(values + i));
      const float scale = Simd::reduce(largest, [](Floats a, Floats b) { return Simd::max_magnitude(a, b); }) / 127;
      const float inverse = scale > 0 ? 1 / scale : 0;
      Floats total = {};
      for (int i = 0; i < kGroupInputs; i += kLanes) {
        // A NaN becomes -127 here. The scale keeps it.
        const Floats codes = Simd::round(Simd::max(Simd::load(values + i) * inverse, Simd::splat(-127)));
        Simd::store_codes(output->codes + i, codes);
        total += codes;
      }
      output->scale = scale;
      output->offset = -128 * static_cast<int>(Simd::reduce(total, [](Floats a, Floats b) { return a + b; }));
    }
  }
};

}  // namespace braid::kernels
