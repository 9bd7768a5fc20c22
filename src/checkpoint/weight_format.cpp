#include "checkpoint/weight_format.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/half.h"
#include "checkpoint/grids.h"

namespace braid {
namespace {

int code_in_grid(const Grid& grid, const RowBlock& row, int input) {
  const std::uint32_t point = kGridPoints.at[grid.first_point + row.points[input / grid.point_inputs]];
  const int place = input % grid.point_inputs, sign = grid.has_signs ? row.signs[input / 8] >> input % 8 & 1 : 0;
  return static_cast<int>(point >> (place % 4 * 8 + place / 4 * 4) & 15) | sign << 3;
}

// Each number of the result is one draw, masked.
template <class Number, int kCount>
void fill_with_noise(Number (&numbers)[kCount], unsigned mask, std::uint64_t& state) {
  for (Number& number : numbers) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    number = static_cast<Number>(state >> 40 & mask);
  }
}

}  // namespace

constinit const GridPoints kGridPoints = grids::all_points();

float unit_of(const BlockShape& shape, const RowBlock& row) {
  if (shape.scales == Scales::kPowerOfTwo) return 1;
  if (shape.scales == Scales::kFloat8) return row.float_unit;
  return half_to_float(static_cast<std::uint16_t>(row.unit)) * shape.unit_factor;
}

float scale_of(const BlockShape& shape, const RowBlock& row, int sub) {
  if (shape.sub_inputs == 0) return 1;
  const std::uint32_t bits = static_cast<std::uint8_t>(row.scales[sub]);
  if (shape.scales == Scales::kPowerOfTwo) return std::bit_cast<float>(bits << 23);
  // Moved up, its bits are those of a half with 1/256 of its value.
  if (shape.scales == Scales::kFloat8) return 128 * half_to_float(static_cast<std::uint16_t>(bits << 7));
  return static_cast<float>(shape.scales == Scales::kOdd ? 2 * row.scales[sub] + 1 : row.scales[sub]);
}

void values_of(const BlockShape& shape, const RowBlock& row, int groups, std::uint8_t* values) {
  if (shape.table.bits == 0) return void(std::memcpy(values, row.codes, groups * kGroupInputs));
  for (int i = 0; i < groups * kGroupInputs; ++i)
    values[i] = shape.table.values[shape.grid.index_bits > 0 ? code_in_grid(shape.grid, row, i) : row.codes[i]];
}

void widen_block(WeightFormat format, const RowBlock& row, int groups, float* weights) {
  const BlockShape& shape = shape_of(format);
  std::uint8_t values[kSuperInputs];
  values_of(shape, row, groups, values);
  // Only a unit that is a float makes the product inexact, so that comes last.
  const bool is_late = shape.scales == Scales::kFloat8;
  const float unit = unit_of(shape, row), first = is_late ? 1 : unit, last = is_late ? unit : 1;
  const float min_unit = shape.has_mins ? half_to_float(static_cast<std::uint16_t>(row.min_unit)) : 0;
  const int run = shape.sub_inputs == 0 ? kGroupInputs : shape.sub_inputs, zero = shape.table.zero;
  for (int sub = 0; sub < groups * kGroupInputs / run; ++sub) {
    const float scale = first * scale_of(shape, row, sub);
    const float min = shape.has_mins && shape.sub_inputs > 0 ? min_unit * static_cast<float>(row.mins[sub]) : min_unit;
    for (int i = sub * run; i < (sub + 1) * run; ++i)
      weights[i] = scale * static_cast<float>(values[i] - zero) * last - min;
  }
}

RowBlock arbitrary_block(WeightFormat format, float size, std::uint64_t seed) {
  const BlockShape& shape = shape_of(format);
  RowBlock row{};
  const unsigned scale_mask = shape.scales == Scales::kSigned ? 255 : shape.scales == Scales::kFloat8 ? 127 : 15;
  seed = (seed + 1) * 0x9e3779b97f4a7c15U;
  fill_with_noise(row.scales, scale_mask, seed);
  fill_with_noise(row.mins, scale_mask, seed);
  if (shape.grid.index_bits > 0) {
    fill_with_noise(row.points, (1U << shape.grid.index_bits) - 1, seed);
    fill_with_noise(row.signs, 255, seed);
  } else {
    fill_with_noise(row.codes, (1U << shape.bits) - 1, seed);
  }
  if (shape.is_base_3) std::ranges::replace(row.codes, 3, 1);

  std::int8_t shares[2];
  fill_with_noise(shares, 255, seed);
  const float unit = size / static_cast<float>(1 << (std::max(shape.bits, shape.table.bits) - 1)) / shape.unit_factor;
  const float largest_scale = shape.sub_inputs == 0 ? 1 : static_cast<float>(scale_mask);
  row.float_unit = unit / largest_scale * static_cast<float>(shares[0]) / 127;
  row.unit = static_cast<Half>(float_to_half(row.float_unit));
  row.min_unit = static_cast<Half>(float_to_half(size / largest_scale * static_cast<float>(shares[1]) / 127));
  if (shape.scales == Scales::kPowerOfTwo) {
    for (std::int8_t& scale : row.scales) scale = static_cast<std::int8_t>(127 + std::ilogb(unit) - scale / 4);
  }
  return row;
}

}  // namespace braid
