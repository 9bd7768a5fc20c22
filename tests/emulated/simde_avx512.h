// AVX-512's intrinsics through SIMDe, and from their definitions the few that Debian's version lacks.
#pragma once

#include <immintrin.h>

#include <cstdint>
#include <cstring>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

namespace braid::emulated {

// Lane i of the result is lane_of(the lanes of `from`, i).
template <class Result, class To, class From, class Vector, class LaneOf>
Result by_lane(Vector from, const LaneOf& lane_of) {
  From given[16];
  To made[16];
  std::memcpy(given, &from, sizeof given);
  for (int i = 0; i < 16; ++i) made[i] = static_cast<To>(lane_of(given, i));
  Result result;
  std::memcpy(&result, made, sizeof made);
  return result;
}

template <class Result, class To, class From, class Vector>
Result convert(Vector from) {
  return by_lane<Result, To, From>(from, [](const From* lanes, int i) { return lanes[i]; });
}

template <class Result, class Lane>
Result load_masked(unsigned mask, const void* from) {
  return by_lane<Result, Lane, Lane>(
      Result{}, [&](const Lane*, int i) { return (mask >> i & 1) != 0 ? static_cast<const Lane*>(from)[i] : 0; });
}

template <class Lane, class Vector>
void store_masked(void* to, unsigned mask, Vector values) {
  for (int i = 0; i < 16; ++i) {
    if ((mask >> i & 1) != 0)
      std::memcpy(static_cast<Lane*>(to) + i, reinterpret_cast<const char*>(&values) + i * sizeof(Lane), sizeof(Lane));
  }
}

inline simde__m512i round_to_integers(simde__m512 values) {
  return by_lane<simde__m512i, std::int32_t, float>(
      values, [](const float* lanes, int i) { return _mm_cvtss_si32(_mm_set_ss(lanes[i])); });
}
inline simde__m512 from_halves(__m256i halves) {
  return by_lane<simde__m512, float, std::uint16_t>(
      halves, [](const std::uint16_t* lanes, int i) { return _cvtsh_ss(lanes[i]); });
}
inline __m256i to_halves(simde__m512 values, int /*nearest*/) {
  return by_lane<__m256i, std::uint16_t, float>(values,
                                                [](const float* lanes, int i) { return _cvtss_sh(lanes[i], 0); });
}
inline simde__m512 permute(simde__m512 values, int order) {
  return by_lane<simde__m512, float, float>(
      values, [=](const float* lanes, int i) { return lanes[i / 4 * 4 + (order >> i % 4 * 2 & 3)]; });
}
inline simde__m512 shuffle_quarters(simde__m512 low, simde__m512 high, int order) {
  return by_lane<simde__m512, float, float>(
      low, [=](const float*, int i) { return (i < 8 ? low : high)[(order >> i / 4 * 2 & 3) * 4 + i % 4]; });
}

}  // namespace braid::emulated

#undef _mm512_cvtps_ph
#undef _mm512_permute_ps
#undef _mm512_shuffle_f32x4
#define _mm256_mask_storeu_epi16 braid::emulated::store_masked<std::uint16_t>
#define _mm256_maskz_loadu_epi16 braid::emulated::load_masked<__m256i, std::uint16_t>
#define _mm512_cvtepi32_ps braid::emulated::convert<simde__m512, float, std::int32_t>
#define _mm512_cvtepi8_epi32 braid::emulated::convert<simde__m512i, std::int32_t, std::int8_t>
#define _mm512_cvtepu16_epi32 braid::emulated::convert<simde__m512i, std::int32_t, std::uint16_t>
#define _mm512_cvtph_ps braid::emulated::from_halves
#define _mm512_cvtps_epi32 braid::emulated::round_to_integers
#define _mm512_cvtps_ph braid::emulated::to_halves
#define _mm512_cvtss_f32(values) (values)[0]
#define _mm512_mask_storeu_ps braid::emulated::store_masked<float>
#define _mm512_maskz_loadu_ps braid::emulated::load_masked<simde__m512, float>
#define _mm512_permute_ps braid::emulated::permute
#define _mm512_shuffle_f32x4 braid::emulated::shuffle_quarters
