#include "checkpoint/tensor_types.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/half.h"

namespace braid {
namespace {

using Bytes = const std::uint8_t*;

std::uint16_t read_16(Bytes stored) { return stored[0] | stored[1] << 8; }
Half read_half(Bytes stored) { return static_cast<Half>(read_16(stored)); }

std::uint32_t read_32(Bytes stored) { return read_16(stored) | std::uint32_t{read_16(stored + 2)} << 16; }

// A byte for each field of kBits in a byte.
template <int kBits>
constexpr auto kFieldsApart = [] {
  std::array<std::uint64_t, 256> all{};
  for (std::uint64_t byte = 0; byte < all.size(); ++byte) {
    for (int field = 0; field < 8 / kBits; ++field) all[byte] |= (byte >> field * kBits) % (1 << kBits) << 8 * field;
  }
  return all;
}();

// GGUF spreads numbers of kBits over runs of kRun bytes: first the lowest bits of each byte, and then the next ones.
// This puts kCount of them into `numbers`, at bit kPlace. Experts are decoded while a request waits, so it is quick.
template <int kBits, int kRun, int kCount, int kPlace = 0>
[[gnu::always_inline]] inline void add_bits(Bytes stored, void* numbers) {
  using Vector = std::uint64_t __attribute__((vector_size(16)));
  using Piece = std::conditional_t<kRun >= 16, Vector, std::uint64_t>;
  constexpr int kStep = kRun == 1 ? 8 / kBits : std::min(kRun, 16);
  constexpr std::uint64_t kMask = 0x0101010101010101U * ((1U << kBits) - 1);
#pragma GCC unroll 16
  for (int first = 0; first < kCount; first += kStep) {
    const int run = first / kRun;
    Piece bits{}, before{};
    if constexpr (kRun == 1) {
      bits = kFieldsApart<kBits>[stored[first / kStep]];
    } else {
      std::memcpy(&bits, stored + run * kBits / 8 * kRun + first % kRun, kStep);
    }
    if (kPlace > 0) std::memcpy(&before, static_cast<std::uint8_t*>(numbers) + first, kStep);
    bits = before | (bits >> run * kBits % 8 & kMask) << kPlace;
    std::memcpy(static_cast<std::uint8_t*>(numbers) + first, &bits, kStep);
  }
}

template <int kCount, class Number>
void shift(Number* numbers, int amount) {
  for (int i = 0; i < kCount; ++i) numbers[i] = static_cast<Number>(numbers[i] + amount);
}

void decode_q8_0(Bytes stored, int /*groups*/, RowBlock& block) {
  block.unit = read_half(stored);
  std::uint8_t codes[32];
  std::memcpy(codes, stored + 2, sizeof codes);
  shift<32>(codes, 128);
  std::memcpy(block.codes, codes, sizeof codes);
}

// Q4_0, Q4_1, Q5_0, Q5_1 and IQ4_NL. They add their lowest value, where a format subtracts a minimum.
template <bool kHasFifthBit, bool kHasLowest>
void decode_nibbles(Bytes stored, int /*groups*/, RowBlock& block) {
  block.unit = read_half(stored);
  if (kHasLowest) block.min_unit = static_cast<Half>(read_16(stored + 2) ^ 0x8000);
  stored += kHasLowest ? 4 : 2;
  add_bits<4, 16, 32>(stored + (kHasFifthBit ? 4 : 0), block.codes);
  if (kHasFifthBit) add_bits<1, 1, 32, 4>(stored, block.codes);
}

// Q1_0 and Q2_0.
template <int kBits>
void decode_few_bits(Bytes stored, int /*groups*/, RowBlock& block) {
  block.unit = read_half(stored);
  add_bits<kBits, 1, 128 / kBits>(stored + 2, block.codes);
}

// A byte is a fraction, and its codes are its first digits in base 3.
void decode_tq1_0(Bytes stored, int /*groups*/, RowBlock& block) {
  std::uint8_t* code = block.codes;
  for (const auto& [bytes, digits] : {std::pair{32, 5}, {16, 5}, {4, 4}}) {
    for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
      for (int i = 0; i < bytes; ++i) *code++ = static_cast<std::uint8_t>((stored[i] * power & 255) * 3 >> 8);
    }
    stored += bytes;
  }
  block.unit = read_half(stored);
}

void decode_tq2_0(Bytes stored, int /*groups*/, RowBlock& block) {
  add_bits<2, 32, 256>(stored, block.codes);
  block.unit = read_half(stored + 64);
}

// The values are doubled, so the scale is halved. One below 2^-126 becomes zero, as every subnormal float does.
void decode_mxfp4(Bytes stored, int groups, RowBlock& block) {
  for (int group = 0; group < groups; ++group, stored += 17) {
    block.scales[group] = static_cast<std::int8_t>(std::max(stored[0] - 1, 0));
    add_bits<4, 16, 32>(stored + 1, block.codes + group * kGroupInputs);
  }
}

// A scale has no sign, and one that is not a number counts as zero.
void decode_nvfp4(Bytes stored, int groups, RowBlock& block) {
  block.float_unit = 1;
  for (int first = 0; first < 2 * groups; first += 4, stored += 36) {
    for (int i = 0; i < 4; ++i)
      block.scales[first + i] = static_cast<std::int8_t>(stored[i] == 0x7f ? 0 : stored[i] & 0x7f);
    add_bits<4, 8, 64>(stored + 4, block.codes + 16 * first);
  }
}

void decode_iq4_xs(Bytes stored, int /*groups*/, RowBlock& block) {
  block.unit = read_half(stored);
  add_bits<4, 1, 8>(stored + 4, block.scales);
  add_bits<2, 1, 8, 4>(stored + 2, block.scales);
  shift<8>(block.scales, -32);
  add_bits<4, 16, 256>(stored + 8, block.codes);
}

void decode_q2_k(Bytes stored, int /*groups*/, RowBlock& block) {
  std::int8_t both[32];
  add_bits<4, 16, 32>(stored, both);
  std::memcpy(block.scales, both, 16);
  std::memcpy(block.mins, both + 16, 16);
  add_bits<2, 32, 256>(stored + 16, block.codes);
  block.unit = read_half(stored + 80);
  block.min_unit = read_half(stored + 82);
}

void decode_q3_k(Bytes stored, int /*groups*/, RowBlock& block) {
  add_bits<2, 32, 256>(stored + 32, block.codes);
  add_bits<1, 32, 256, 2>(stored, block.codes);
  add_bits<4, 8, 16>(stored + 96, block.scales);
  add_bits<2, 4, 16, 4>(stored + 104, block.scales);
  shift<16>(block.scales, -32);
  block.unit = read_half(stored + 108);
}

template <bool kHasFifthBit>
void decode_q4_k(Bytes stored, int /*groups*/, RowBlock& block) {
  block.unit = read_half(stored);
  block.min_unit = read_half(stored + 2);
  // The last four of each kind take their high bits from the top of the first four.
  const auto put = [](std::uint32_t first, std::uint32_t low, std::int8_t* numbers) {
    const std::uint32_t both[2] = {first & 0x3f3f3f3fU, (low & 0x0f0f0f0fU) | (first >> 2 & 0x30303030U)};
    std::memcpy(numbers, both, sizeof both);
  };
  put(read_32(stored + 4), read_32(stored + 12), block.scales);
  put(read_32(stored + 8), read_32(stored + 12) >> 4, block.mins);
  add_bits<4, 32, 256>(stored + (kHasFifthBit ? 48 : 16), block.codes);
  if (kHasFifthBit) add_bits<1, 32, 256, 4>(stored + 16, block.codes);
}

void decode_q6_k(Bytes stored, int /*groups*/, RowBlock& block) {
  add_bits<4, 64, 256>(stored, block.codes);
  add_bits<2, 32, 256, 4>(stored + 128, block.codes);
  std::memcpy(block.scales, stored + 192, 16);
  block.unit = read_half(stored + 208);
}

// The eighth sign makes the number of negative weights even.
std::uint8_t eight_signs(std::uint32_t seven) {
  return static_cast<std::uint8_t>((seven & 127) | __builtin_parity(seven & 127) << 7);
}

// Four times seven signs, and then the scale.
void read_signs_and_scale(Bytes stored, int group, RowBlock& block) {
  const std::uint32_t word = read_32(stored);
  for (int i = 0; i < 4; ++i) block.signs[4 * group + i] = eight_signs(word >> 7 * i);
  block.scales[group] = static_cast<std::int8_t>(word >> 28);
}

// The low bytes of the indices, and then kHighBits more of each.
template <int kCount, int kHighBits>
void read_points(Bytes low, Bytes high, RowBlock& block) {
  std::uint8_t lows[kCount], highs[kCount] = {};
  std::memcpy(lows, low, kCount);
  if constexpr (kHighBits > 0) add_bits<kHighBits, 1, kCount>(high, highs);
  for (int i = 0; i < kCount; ++i) block.points[i] = static_cast<std::uint16_t>(lows[i] | highs[i] << 8);
}

void decode_iq1_s(Bytes stored, int /*groups*/, RowBlock& block) {
  block.unit = read_half(stored);
  for (int group = 0; group < kSuperGroups; ++group) {
    const int more = read_16(stored + 34 + 2 * group);
    block.scales[group] = static_cast<std::int8_t>(more >> 12 & 7);
    for (int i = 0; i < 4; ++i) {
      const int high = (more >> 3 * i & 7) | more >> 15 << 3;
      block.points[4 * group + i] = static_cast<std::uint16_t>(stored[2 + 4 * group + i] | high << 8);
    }
  }
}

// The unit lies in the top bits of the four words of scales.
void decode_iq1_m(Bytes stored, int /*groups*/, RowBlock& block) {
  read_points<32, 4>(stored, stored + 32, block);
  int unit = 0;
  for (int index = 0; index < 4; ++index) {
    const int word = read_16(stored + 48 + 2 * index);
    for (int i = 0; i < 4; ++i) block.scales[4 * index + i] = static_cast<std::int8_t>(word >> 3 * i & 7);
    unit |= word >> 12 << 4 * index;
  }
  block.unit = static_cast<Half>(unit);
}

void decode_iq2_xxs(Bytes stored, int /*groups*/, RowBlock& block) {
  block.unit = read_half(stored);
  for (int group = 0; group < kSuperGroups; ++group) {
    std::copy_n(stored + 2 + 8 * group, 4, block.points + 4 * group);
    read_signs_and_scale(stored + 6 + 8 * group, group, block);
  }
}

void decode_iq2_xs(Bytes stored, int /*groups*/, RowBlock& block) {
  block.unit = read_half(stored);
  for (int i = 0; i < 32; ++i) {
    const std::uint16_t word = read_16(stored + 2 + 2 * i);
    block.points[i] = word & 511;
    block.signs[i] = eight_signs(word >> 9);
  }
  add_bits<4, 1, 16>(stored + 66, block.scales);
}

void decode_iq2_s(Bytes stored, int /*groups*/, RowBlock& block) {
  block.unit = read_half(stored);
  read_points<32, 2>(stored + 2, stored + 66, block);
  std::memcpy(block.signs, stored + 34, sizeof block.signs);
  add_bits<4, 1, 16>(stored + 74, block.scales);
}

void decode_iq3_xxs(Bytes stored, int /*groups*/, RowBlock& block) {
  block.unit = read_half(stored);
  read_points<64, 0>(stored + 2, nullptr, block);
  for (int group = 0; group < kSuperGroups; ++group) read_signs_and_scale(stored + 66 + 4 * group, group, block);
}

void decode_iq3_s(Bytes stored, int /*groups*/, RowBlock& block) {
  block.unit = read_half(stored);
  read_points<64, 1>(stored + 2, stored + 66, block);
  std::memcpy(block.signs, stored + 74, sizeof block.signs);
  add_bits<4, 1, 8>(stored + 106, block.scales);
}

template <float (*kToFloat)(std::uint16_t)>
void widen_halves(Bytes stored, std::int64_t count, float* values) {
  for (std::int64_t i = 0; i < count; ++i) values[i] = kToFloat(read_16(stored + 2 * i));
}

void copy_floats(Bytes stored, std::int64_t count, float* values) {
  std::memcpy(values, stored, count * sizeof(float));
}

// Its bits, moved up, are those of a half with 1/256 of its value. It has no infinity.
void widen_float8(Bytes stored, std::int64_t count, float* values) {
  for (std::int64_t i = 0; i < count; ++i) {
    const int magnitude = stored[i] & 0x7f;
    values[i] = magnitude == 0x7f ? NAN : 256 * half_to_float((stored[i] & 0x80) << 8 | magnitude << 7);
  }
}

constexpr TensorType quantized(WeightFormat format, int block_elements, int block_bytes,
                               decltype(TensorType::decode_block) decode) {
  return {to_string(format), block_elements, block_bytes, format, decode, nullptr};
}

constexpr std::array kTypes{
    TensorType{"F32", 1, 4, WeightFormat::kFloat32, nullptr, copy_floats},
    TensorType{"F16", 1, 2, WeightFormat::kFloat16, nullptr, widen_halves<half_to_float>},
    TensorType{"BF16", 1, 2, WeightFormat::kBfloat16, nullptr, widen_halves<bfloat16_to_float>},
    TensorType{kFloat8Name, 1, 1, std::nullopt, nullptr, widen_float8},
    quantized(WeightFormat::kQ8_0, 32, 34, decode_q8_0),
    quantized(WeightFormat::kQ4_0, 32, 18, decode_nibbles<false, false>),
    quantized(WeightFormat::kQ4_1, 32, 20, decode_nibbles<false, true>),
    quantized(WeightFormat::kQ5_0, 32, 22, decode_nibbles<true, false>),
    quantized(WeightFormat::kQ5_1, 32, 24, decode_nibbles<true, true>),
    quantized(WeightFormat::kIq4Nl, 32, 18, decode_nibbles<false, false>),
    quantized(WeightFormat::kIq4Xs, 256, 136, decode_iq4_xs),
    quantized(WeightFormat::kQ2K, 256, 84, decode_q2_k),
    quantized(WeightFormat::kQ3K, 256, 110, decode_q3_k),
    quantized(WeightFormat::kQ4K, 256, 144, decode_q4_k<false>),
    quantized(WeightFormat::kQ5K, 256, 176, decode_q4_k<true>),
    quantized(WeightFormat::kQ6K, 256, 210, decode_q6_k),
    quantized(WeightFormat::kMxfp4, 32, 17, decode_mxfp4),
    quantized(WeightFormat::kNvfp4, 64, 36, decode_nvfp4),
    quantized(WeightFormat::kQ1_0, 128, 18, decode_few_bits<1>),
    quantized(WeightFormat::kQ2_0, 64, 18, decode_few_bits<2>),
    quantized(WeightFormat::kTq1_0, 256, 54, decode_tq1_0),
    quantized(WeightFormat::kTq2_0, 256, 66, decode_tq2_0),
    quantized(WeightFormat::kIq1S, 256, 50, decode_iq1_s),
    quantized(WeightFormat::kIq1M, 256, 56, decode_iq1_m),
    quantized(WeightFormat::kIq2Xxs, 256, 66, decode_iq2_xxs),
    quantized(WeightFormat::kIq2Xs, 256, 74, decode_iq2_xs),
    quantized(WeightFormat::kIq2S, 256, 82, decode_iq2_s),
    quantized(WeightFormat::kIq3Xxs, 256, 98, decode_iq3_xxs),
    quantized(WeightFormat::kIq3S, 256, 110, decode_iq3_s),
};

}  // namespace

void TensorType::widen(const std::byte* stored, std::int64_t elements, float* values) const {
  const auto* bytes = reinterpret_cast<Bytes>(stored);
  if (!is_quantized()) return widen_blocks(bytes, elements, values);
  const int most_groups = block_groups(*format);
  const std::uint64_t most_bytes = bytes_of(most_groups * kGroupInputs);
  RowBlock block;
  for (std::int64_t left = elements / kGroupInputs; left > 0; left -= most_groups, bytes += most_bytes) {
    const auto groups = static_cast<int>(std::min<std::int64_t>(most_groups, left));
    decode_block(bytes, groups, block);
    widen_block(*format, block, groups, values);
    values += groups * kGroupInputs;
  }
}

const TensorType* find_tensor_type(std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, &TensorType::name);
  return found == kTypes.end() ? nullptr : found;
}

}  // namespace braid
