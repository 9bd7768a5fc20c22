#include <algorithm>
#include <cmath>
#include <limits>

#include "device/cpu/kernels/attention/attention.h"
#include "device/cpu/kernels/plain_math.h"

namespace braid::kernels {
namespace {

void narrow(float value, float& to) { to = value; }
void narrow(float value, Half& to) {
  to = static_cast<Half>(float_to_half(std::clamp(value, -kLargestHalf, kLargestHalf)));
}

template <class Element>
void store(const float* key, const float* value, int head_size, int slot, void* key_tile, void* value_tile) {
  auto* keys = static_cast<Element*>(key_tile);
  auto* values = static_cast<Element*>(value_tile);
  if (slot == 0) std::fill_n(keys, head_size * kTileTokens, Element{});
  for (int i = 0; i < head_size; ++i) {
    narrow(key[i], keys[i * kTileTokens + slot]);
    Element& stored = values[slot * head_size + i];
    narrow(value[i], stored);
    if (std::isfinite(plain::widen(stored))) continue;
    stored = {};
    narrow(std::numeric_limits<float>::quiet_NaN(), keys[slot]);
  }
}

template <class Element>
void attend_row(const AttentionSegment& segment, int row) {
  const int size = segment.head_size, visible = segment.visible[row];
  const int passed = segment.passed != nullptr ? segment.passed[row] : 0;
  const float* query = segment.queries + row * size;
  float* scores = segment.scores + row * kSegmentTokens;
  for (int first = passed - passed % kTileTokens; first < visible; first += kTileTokens) {
    const auto* keys = static_cast<const Element*>(segment.key_tiles[first / kTileTokens]);
    float sums[kTileTokens] = {};
    for (int i = 0; i < size; ++i) {
      for (int slot = 0; slot < kTileTokens; ++slot)
        sums[slot] = plain::fused(query[i], plain::widen(keys[i * kTileTokens + slot]), sums[slot]);
    }
    std::copy_n(sums, kTileTokens, scores + first);
  }

  float* result = segment.results + row * segment.result_stride;
  const float maximum = *std::max_element(scores + passed, scores + visible);
  std::fill_n(result, size, 0.0F);
  for (int token = passed; token < visible; ++token) {
    scores[token] = plain::Math::exp(scores[token] - maximum);
    const Element* value =
        static_cast<const Element*>(segment.value_tiles[token / kTileTokens]) + token % kTileTokens * size;
    for (int i = 0; i < size; ++i) result[i] = plain::fused(scores[token], plain::widen(value[i]), result[i]);
  }
  result[size + kMaximumSlot] = maximum;
  result[size + kSumSlot] =
      plain::sum_along(passed, visible, [&](float partial, int token) { return partial + scores[token]; });
}

template <class Element>
void attend(const AttentionSegment& segment) {
  for (int row = 0; row < segment.rows; ++row) attend_row<Element>(segment, row);
}

template <class Element>
float score_group(const void* key, const float* queries, int heads, int size) {
  float total = 0;
  for (int head = 0; head < heads; ++head, queries += size) {
    const float score = plain::sum_along(0, size, [&](float partial, int i) {
      return plain::fused(queries[i], plain::widen(static_cast<const Element*>(key)[i]), partial);
    });
    total += score < 0 ? 0 : score;
  }
  return total;
}

}  // namespace

const AttentionKernels& plain_attention_kernels() {
  static constexpr AttentionKernels kKernels{{store<Half>, attend<Half>, score_group<Half>},
                                             {store<float>, attend<float>, score_group<float>}};
  return kKernels;
}

}  // namespace braid::kernels
