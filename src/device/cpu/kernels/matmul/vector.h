// The matrix products, for any `Simd` type.
#pragma once

#include "device/cpu/kernels/matmul/vector_codes.h"

namespace braid::kernels {

template <class Simd>
class VectorMatmul {
 public:
  static MatmulKernels kernels() { return {multiply<true>, multiply<false>, quantize_groups, quantize_blocks}; }
  static auto code_kernel() { return multiply<false>; }

 private:
  using Floats = typename Simd::Floats;
  static constexpr int kLanes = Simd::kLanes;
  static constexpr int kPanelVectors = kPanelOutputs / kLanes;
  static constexpr int kNearBytes = 4096;

  template <bool kHasFloats>
  static void multiply(const PanelProduct& product) {
    alignas(64) float sums[kMaxProductRows][kPanelOutputs];
    for (int row = 0; row < product.rows; ++row) {
      unroll<kPanelVectors>([&](int vector) { Simd::store(sums[row] + vector * kLanes, Floats{}); });
      // The output's lines are far apart, and would else be missed one after the other at the end.
      for (const int first : {0, 16}) __builtin_prefetch(product.output + row * product.output_stride + first, 1, 2);
    }
    with_format(product.format, [&]<class Element>(Stored<Element> stored) {
      if constexpr (kHasFloats && stored.kIsFloat) {
        multiply_floats<Element>(product, sums);
      } else if constexpr (!kHasFloats && !stored.kIsFloat) {
        multiply_codes<Element>(product, sums);
      }
    });
    for (int row = 0; row < product.rows; ++row) {
      unroll<kPanelVectors>([&](int vector) {
        float* const to = product.output + row * product.output_stride + vector * kLanes;
        const Floats sum = Simd::load(sums[row] + vector * kLanes);
        Simd::store(to, product.accumulate ? Simd::load(to) + sum : sum);
      });
    }
  }

  // A tile with few rows has registers for the whole width of the panel.
  static constexpr int vectors_for(int rows, int most_rows, int vectors) {
    return vectors >= kPanelVectors || rows * kPanelVectors <= most_rows * vectors ? kPanelVectors : vectors;
  }

  // For each 256 inputs: prepare(work), and then tile(work, rows, vectors, first_row, first_output) until all is
  // covered.
  template <int kMostRows, int kVectors, class Prepare, class Tile>
  static void cover(const PanelProduct& product, float (*sums)[kPanelOutputs], int weight_bytes, int input_bytes,
                    const Prepare& prepare, const Tile& tile) {
    const int passes =
        (product.rows + kMostRows - 1) / kMostRows * kPanelVectors / vectors_for(product.rows, kMostRows, kVectors);
    // With one pass there is nothing to hide behind, and the prefetcher stays a short way ahead.
    const int ahead_bytes = passes == 1 ? kNearBytes : weight_bytes, turns = passes * kSuperGroups;
    const auto* weights = static_cast<const char*>(product.panel);
    const auto* input = static_cast<const char*>(product.input);
    for (int left = product.groups; left > 0; left -= kSuperGroups, weights += weight_bytes, input += input_bytes) {
      TileWork work{
          weights,
          left < kSuperGroups ? left : kSuperGroups,
          input,
          product.input_stride,
          sums,
          {weights + ahead_bytes, weights + ahead_bytes + weight_bytes, (weight_bytes / 64 + turns - 1) / turns}};
      prepare(work);
      for_row_tiles<kMostRows>(product.rows, [&](int first_row, auto rows) {
        constexpr int kWidth = vectors_for(rows, kMostRows, kVectors);
        for (int output = 0; output < kPanelOutputs; output += kWidth * kLanes)
          tile(work, rows, Constant<kWidth>{}, first_row, output);
      });
    }
  }

  template <class Weights, int kMostRows, int kVectors, class Prepare>
  static void cover_codes(const PanelProduct& product, float (*sums)[kPanelOutputs], int weight_bytes,
                          const Prepare& prepare) {
    constexpr int kInputBytes = reads_blocks(Weights::kLink) ? sizeof(InputBlock) : kSuperGroups * sizeof(InputGroup);
    const auto tile = [](TileWork& work, auto rows, auto vectors, int first_row, int first_output) {
      if constexpr (requires { typename Weights::ForMildInputs; } && Weights::kRun == 1) {
        if (are_mild(work, first_row, rows))
          return CodeTile<Simd, typename Weights::ForMildInputs, rows, vectors>::run(work, first_row, first_output);
      }
      CodeTile<Simd, Weights, rows, vectors>::run(work, first_row, first_output);
    };
    cover<kMostRows, kVectors>(product, sums, weight_bytes, kInputBytes, prepare, tile);
  }

  static bool are_mild(const TileWork& work, int first_row, int rows) {
    bool all = true;
    for (int row = first_row; row < first_row + rows; ++row)
      all &= static_cast<const InputBlock*>(work.input)[row * work.input_stride].is_mild;
    return all;
  }

  // A tile reads the weights as they lie if it is the only one, and the format has that tile. Else they are unpacked
  // once, for tiles that many formats share. The result is the same.
  template <class Block>
  [[gnu::noinline]] static void multiply_codes(const PanelProduct& product, float (*sums)[kPanelOutputs]) {
    using Packed = PackedWeights<Simd, Block>;
    constexpr int kRows = is_common(Block::kFormat) ? Simd::kCodeRows : 1, kBytes = Block::bytes_for(kSuperGroups);
    constexpr int kVectors = kRows == 1 ? kPanelVectors : Simd::kCodeVectors;
    if constexpr (!Block::kHasGrid) {
      if (Block::kBits == 8 || product.rows <= kRows)
        return cover_codes<Packed, kRows, kVectors>(product, sums, kBytes, [](TileWork& /*work*/) {});
    }
    if constexpr (Block::kBits < 8) multiply_unpacked<typename Packed::Unpacked>(product, sums, kBytes, Packed::unpack);
  }

  template <class Weights>
  [[gnu::noinline]] static void multiply_unpacked(const PanelProduct& product, float (*sums)[kPanelOutputs],
                                                  int weight_bytes, void (*unpack)(TileWork&, UnpackedBlock&)) {
    UnpackedBlock block;
    cover_codes<Weights, Simd::kCodeRows, Simd::kCodeVectors>(product, sums, weight_bytes, [&](TileWork& work) {
      unpack(work, block);
      work.weights = &block;
    });
  }

  template <class Weight>
  static void multiply_floats(const PanelProduct& product, float (*sums)[kPanelOutputs]) {
    cover<Simd::kFloatRows, Simd::kFloatVectors>(
        product, sums, kSuperInputs * kPanelOutputs * sizeof(Weight), kSuperInputs * sizeof(float),
        [](const auto& /*work*/) {},
        [](TileWork& work, auto rows, auto vectors, int first_row, int first_output) {
          float_tile<Weight, rows, vectors>(work, first_row, first_output);
        });
  }

  template <class Weight, int kRows, int kVectors>
  [[gnu::noinline, gnu::flatten]] static void float_tile(TileWork& work, int first_row, int first_output) {
    const std::ptrdiff_t stride = work.input_stride;
    const Weight* weight = static_cast<const Weight*>(work.weights) + first_output;
    const float* input = static_cast<const float*>(work.input) + first_row * stride;
    Floats sums[kRows][kVectors];
    const auto each_sum = [&](const auto& body) {
      unroll<kRows>([&](int row) {
        unroll<kVectors>(
            [&](int vector) { body(sums[row][vector], work.sums[first_row + row] + first_output + vector * kLanes); });
      });
    };
    each_sum([](Floats& sum, const float* place) { sum = Simd::load(place); });
    for (int group = 0; group < work.groups; ++group) {
      work.prefetcher.advance();
      for (int i = 0; i < kGroupInputs; ++i, ++input, weight += kPanelOutputs) {
        Floats weights[kVectors];
        unroll<kVectors>([&](int vector) { weights[vector] = Simd::load(weight + vector * kLanes); });
        unroll<kRows>([&](int row) {
          const Floats value = Simd::splat(input[row * stride]);
          unroll<kVectors>(
              [&](int vector) { sums[row][vector] = Simd::fma(weights[vector], value, sums[row][vector]); });
        });
      }
    }
    each_sum([](Floats& sum, float* place) { Simd::store(place, sum); });
  }

  // Returns the scale. Calls summed(index, sum) with the sum of each kRun codes.
  template <int kRun, class Summed>
  [[gnu::always_inline]] static float quantize(const float* values, int count, std::int8_t* output,
                                               const Summed& summed) {
    Floats largest = Simd::load(values);
    for (int i = kLanes; i < count; i += kLanes) largest = Simd::max_magnitude(largest, Simd::load(values + i));
    const float scale = Simd::reduce(largest, [](Floats a, Floats b) { return Simd::max_magnitude(a, b); }) / 127;
    const float inverse = scale > 0 ? 1 / scale : 0;
    for (int first = 0; first < count; first += kRun) {
      Floats total = {};
      for (int i = first; i < first + kRun; i += kLanes) {
        // A NaN becomes -127 here. The scale keeps it.
        const Floats codes = Simd::round(Simd::max(Simd::load(values + i) * inverse, Simd::splat(-127)));
        Simd::store_codes(output + i, codes);
        total += codes;
      }
      summed(first / kRun, static_cast<int>(Simd::reduce(total, [](Floats a, Floats b) { return a + b; })));
    }
    return scale;
  }

  static void quantize_groups(const float* values, int groups, InputGroup* output) {
    for (InputGroup* const end = output + groups; output != end; ++output, values += kGroupInputs) {
      output->scale = quantize<kGroupInputs>(values, kGroupInputs, output->codes,
                                             [&](int, int sum) { output->offset = -128 * sum; });
    }
  }

  static void quantize_blocks(const float* values, int groups, InputBlock* output) {
    for (int left = groups; left > 0; left -= kSuperGroups, ++output, values += kSuperInputs) {
      std::int16_t sums[kSuperInputs / 16] = {};
      const int count = left < kSuperGroups ? left : kSuperGroups;
      output->scale = quantize<16>(values, count * kGroupInputs, output->codes,
                                   [&](int index, int sum) { sums[index] = static_cast<std::int16_t>(sum); });
      output->is_mild = false;
      if constexpr (Simd::narrow_steps(kIq2Table.bits) == 1) output->is_mild = Simd::is_mild(output->codes, count);
      __builtin_memcpy(output->sums_of_16, sums, sizeof sums);
      for (int i = 0; i < kSuperGroups; ++i)
        output->sums_of_32[i] = static_cast<std::int16_t>(sums[2 * i] + sums[2 * i + 1]);
    }
  }
};

}  // namespace braid::kernels
