// Attention, for any `Simd` type.
//
// A score is summed over dimensions in one lane, and an output over tokens in one lane. A token that a row does not
// see adds an exact zero. So a row's result is the same whichever rows share its tile.
#pragma once

#include <cstring>

#include "checkpoint/weight_format.h"
#include "device/cpu/kernels/attention/attention.h"
#include "device/cpu/kernels/sets/vector_math.h"

namespace braid::kernels {

template <class Simd>
class VectorAttention {
 public:
  static AttentionKernels kernels() {
    return {{store<Half>, attend<Half>, score_group<Half>}, {store<float>, attend<float>, score_group<float>}};
  }

 private:
  using Floats = typename Simd::Floats;
  using Math = VectorMath<Simd>;
  static constexpr int kLanes = Simd::kLanes;
  static constexpr int kVectors = Simd::kFloatVectors;
  static constexpr int kWidth = kVectors * kLanes;

  template <class Element>
  static void store(const float* key, const float* value, int head_size, int slot, void* key_tile, void* value_tile) {
    auto* keys = static_cast<Element*>(key_tile);
    if (slot == 0) std::memset(keys, 0, sizeof(Element) * head_size * kTileTokens);
    const auto fit = [](Floats values) {
      return sizeof(Element) == sizeof(Half) ? Math::clamp(values, 65504) : values;
    };
    Floats damage = {};  // zero or NaN
    Math::for_vectors(head_size, [&](int at, int lanes) {
      Element narrowed[kLanes];
      Simd::store(narrowed, fit(Math::load(key + at, lanes)));
      for (int lane = 0; lane < lanes; ++lane) keys[(at + lane) * kTileTokens + slot] = narrowed[lane];
      const Floats values = fit(Math::load(value + at, lanes)), zeros = values * 0.0F;
      Math::store(static_cast<Element*>(value_tile) + slot * head_size + at, zeros == 0.0F ? values : Floats{}, lanes);
      damage += zeros;
    });
    if (Simd::reduce(damage, [](Floats a, Floats b) { return a + b; }) != 0)
      Math::store(keys + slot, Simd::splat(__builtin_nanf("")), 1);
  }

  template <class Element>
  [[gnu::flatten]] static float score_group(const void* key, const float* queries, int heads, int size) {
    float total = 0;
    for (int head = 0; head < heads; ++head, queries += size) {
      const float score = Math::sum_along(0, size, [&](Floats partials, int at, int lanes) {
        return Simd::fma(Math::load(queries + at, lanes), Math::load(static_cast<const Element*>(key) + at, lanes),
                         partials);
      });
      total += score < 0 ? 0 : score;
    }
    return total;
  }

  static int passed(const AttentionSegment& segment, int row) {
    return segment.passed != nullptr ? segment.passed[row] : 0;
  }
  // Where the first tile that the row sees starts.
  static int start(const AttentionSegment& segment, int row) {
    return passed(segment, row) / kTileTokens * kTileTokens;
  }

  // The scores of some rows for the `kWidth` tokens from `first_token`.
  template <class Element, int kRows>
  [[gnu::noinline, gnu::flatten]] static void score_tile(const AttentionSegment& segment, int first_row,
                                                         int first_token) {
    const int size = segment.head_size;
    const int first_tile = passed(segment, 0) / kTileTokens;
    const int last_tile = (segment.visible[segment.rows - 1] - 1) / kTileTokens;
    const Element* keys[kVectors];
    const Element* values[kVectors];  // fetched now, so that they are near when their turn comes
    unroll<kVectors>([&](auto vector) {
      const int token = first_token + vector * kLanes;
      const int own = token / kTileTokens;
      const int tile = own < first_tile  ? first_tile
                       : own < last_tile ? own
                                         : last_tile;  // any surplus is masked later
      keys[vector] = static_cast<const Element*>(segment.key_tiles[tile]) + token % kTileTokens;
      values[vector] = static_cast<const Element*>(segment.value_tiles[tile]);
    });
    const float* queries = segment.queries + first_row * size;
    Floats sums[kRows][kVectors] = {};
    for (int i = 0; i < size; ++i) {
      Floats key[kVectors];
      unroll<kVectors>([&](auto vector) {
        key[vector] = Simd::load(keys[vector] + i * kTileTokens);
        if (vector * kLanes % kTileTokens == 0) __builtin_prefetch(values[vector] + i * kTileTokens, 0, 2);
      });
      unroll<kRows>([&](auto row) {
        const Floats query = Simd::splat(queries[row * size + i]);
        unroll<kVectors>([&](auto vector) { sums[row][vector] = Simd::fma(query, key[vector], sums[row][vector]); });
      });
    }
    unroll<kRows>([&](auto row) {
      float* scores = segment.scores + (first_row + row) * kSegmentTokens + first_token;
      unroll<kVectors>([&](auto vector) { Simd::store(scores + vector * kLanes, sums[row][vector]); });
    });
  }

  // Turns a row's scores into weights, with zeros up to the last token that any row sees.
  [[gnu::flatten]] static void weigh(const AttentionSegment& segment, int row) {
    constexpr float kNothing = -__builtin_inff();
    float* scores = segment.scores + row * kSegmentTokens;
    const int visible = segment.visible[row], tokens = segment.visible[segment.rows - 1];
    const int first = passed(segment, 0) / kPartialSums * kPartialSums;
    for (int at = first, end = passed(segment, row); at < end; ++at) scores[at] = kNothing;
    Floats largest = Simd::splat(kNothing);
    for (int at = first; at < visible; at += kLanes) {
      largest = Simd::max(largest, Simd::keep_first(Simd::load(scores + at), visible - at, kNothing));
    }
    const float maximum = Simd::reduce(largest, [](Floats a, Floats b) { return Simd::max(a, b); });
    float* totals = segment.results + row * segment.result_stride + segment.head_size;
    totals[kMaximumSlot] = maximum;
    totals[kSumSlot] = Math::sum_along(first, tokens, [&](Floats partials, int at, int /*lanes*/) {
      const Floats weights = Simd::keep_first(Math::exp(Simd::load(scores + at) - maximum), visible - at, 0);
      Simd::store(scores + at, weights);
      return partials + weights;
    });
  }

  // Some dimensions of the outputs of some rows.
  template <class Element, int kRows, int kCount, class Lanes>
  [[gnu::noinline, gnu::flatten]] static void mix_tile(const AttentionSegment& segment, int first_row,
                                                       int first_dimension, Lanes lanes) {
    const int size = segment.head_size, tokens = segment.visible[first_row + kRows - 1];
    const float* weights = segment.scores + first_row * kSegmentTokens;
    Floats sums[kRows][kCount] = {};
    for (int token = start(segment, first_row); token < tokens;) {
      const Element* values = static_cast<const Element*>(segment.value_tiles[token / kTileTokens]) + first_dimension;
      const void* const coming = first_row == 0 ? segment.next_key_tiles[token / kTileTokens] : nullptr;
      const Element* keys = coming != nullptr ? static_cast<const Element*>(coming) + first_dimension : values;
      for (const int end = token + kTileTokens < tokens ? token + kTileTokens : tokens; token < end; ++token) {
        Floats value[kCount];
        unroll<kCount>([&](auto vector) {
          value[vector] = Math::load(values + vector * kLanes, lanes);
          if (vector * kLanes * sizeof(Element) % 64 == 0) __builtin_prefetch(keys + vector * kLanes, 0, 2);
        });
        unroll<kRows>([&](auto row) {
          const Floats weight = Simd::splat(weights[row * kSegmentTokens + token]);
          unroll<kCount>([&](auto vector) { sums[row][vector] = Simd::fma(weight, value[vector], sums[row][vector]); });
        });
        values += size;
        keys += size;
      }
    }
    unroll<kRows>([&](auto row) {
      float* result = segment.results + (first_row + row) * segment.result_stride + first_dimension;
      unroll<kCount>([&](auto vector) { Math::store(result + vector * kLanes, sums[row][vector], lanes); });
    });
  }

  template <class Element>
  static void attend(const AttentionSegment& segment) {
    const auto for_rows = [&](const auto& body) { for_row_tiles<Simd::kFloatRows>(segment.rows, body); };
    for (int token = passed(segment, 0) / kWidth * kWidth; token < segment.visible[segment.rows - 1]; token += kWidth) {
      for_rows([&](int first_row, auto rows) { score_tile<Element, rows>(segment, first_row, token); });
    }
    for (int row = 0; row < segment.rows; ++row) weigh(segment, row);

    for_strips<kVectors, kLanes>(segment.head_size, [&](int dimension, auto vectors, auto lanes) {
      for_rows(
          [&](int first_row, auto rows) { mix_tile<Element, rows, vectors>(segment, first_row, dimension, lanes); });
    });
  }
};

}  // namespace braid::kernels
