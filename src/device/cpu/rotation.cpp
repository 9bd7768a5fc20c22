// Rotates rows. Each result is one sum, difference or product of two floats, so vectors of any width give the same
// bits.
#include "checkpoint/rotation.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "device/cpu/cpu_device.h"

namespace braid::cpu {
namespace {

constexpr int kQuad = 4;
using QuadFloats = float __attribute__((vector_size(kQuad * sizeof(float))));
using QuadWords = std::uint32_t __attribute__((vector_size(kQuad * sizeof(std::uint32_t))));

template <class Values>
Values values_at(const float* at) {
  Values values;
  std::memcpy(&values, at, sizeof values);
  return values;
}

template <class Values>
void put_values(float* at, Values values) {
  std::memcpy(at, &values, sizeof values);
}

// The sums and differences of values that are `step` apart.
template <class Values>
void mix_round(float* values, int size, int step) {
  for (float* start = values; start < values + size; start += std::ptrdiff_t{2} * step) {
    for (float* low = start; low < start + step; low += std::is_same_v<Values, float> ? 1 : kQuad) {
      const auto one = values_at<Values>(low), other = values_at<Values>(low + step);
      put_values(low, one + other);
      put_values(low + step, one - other);
    }
  }
}

void mix_block(float* values, int size) {
  if (size == 2) mix_round<float>(values, size, 1);
  for (float* at = values; at + kQuad <= values + size; at += kQuad) {  // the first two rounds
    const float first = at[0] + at[1], second = at[0] - at[1], third = at[2] + at[3], fourth = at[2] - at[3];
    put_values(at, QuadFloats{first, second, first, second} + QuadFloats{third, fourth, -third, -fourth});
  }
  for (int step = kQuad; step < size; step *= 2) mix_round<QuadFloats>(values, size, step);
}

// Signs are a coin toss, so whole quads take no branch for each.
void give_signs(const Rotation& rotation, std::span<float> values) {
  if (rotation.negated.empty()) return;
  const auto bits_from = [&](std::size_t index) { return rotation.negated[index / 32] >> index % 32; };
  std::size_t index = 0;
  for (; index + kQuad <= values.size(); index += kQuad) {
    const auto quad = values_at<QuadFloats>(&values[index]);
    put_values(&values[index], (bits_from(index) & QuadWords{1, 2, 4, 8}) != 0 ? -quad : quad);
  }
  for (; index < values.size(); ++index) {
    if ((bits_from(index) & 1) != 0) values[index] = -values[index];
  }
}

}  // namespace

void CpuDevice::rotate(const Rotation& rotation, Turning turning, Rows input, Rows output) {
  const float factor = rotation.factor();
  const int size = rotation.runs > 1 ? rotation.head_size : input.width, run_heads = input.width / size / rotation.runs;
  workspace_.for_each_row(Operation::kInputs, input.count, [&](int row) {
    const float* const given = row_of(input, row);
    float* const values = row_of(output, row);
    for (int head = 0; given != values && head * size < input.width; ++head) {
      const std::ptrdiff_t source = head % run_heads * rotation.runs + head / run_heads;
      std::copy_n(given + source * size, size, values + std::ptrdiff_t{head} * size);
    }
    if (turning == Turning::kForth) give_signs(rotation, std::span(values, input.width));
    for (int first = 0; first < input.width; first += rotation.block) mix_block(values + first, rotation.block);
    workspace_.kernels().rows.scale(values, factor, nullptr, input.width, values);
    if (turning == Turning::kBack) give_signs(rotation, std::span(values, input.width));
  });
}

}  // namespace braid::cpu
