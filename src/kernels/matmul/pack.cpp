#include "kernels/matmul/pack.h"

#include <cstring>

#include "kernels/plain_math.h"

namespace braid::kernels {
namespace {

void pack_q8(const float* weights, int output, Q8Block& block) {
  const auto stored = static_cast<Half>(float_to_half(plain::largest_magnitude(weights, kGroupInputs) / 127));
  block.scales[output] = stored;
  const float scale = plain::widen(stored);
  const float inverse = scale > 0 ? 1 / scale : 0;
  std::uint8_t codes[kGroupInputs];
  for (int i = 0; i < kGroupInputs; ++i) codes[i] = plain::nearest_code(weights[i] * inverse) + 128;
  for (int step = 0; step < kGroupInputs / 4; ++step) std::memcpy(block.codes[step][output], codes + 4 * step, 4);
}

void unpack_q8(const Q8Block& block, int output, float* weights) {
  const float scale = plain::widen(block.scales[output]);
  for (int i = 0; i < kGroupInputs; ++i)
    weights[i] = static_cast<float>(block.codes[i / 4][output][i % 4] - 128) * scale;
}

template <class Weight>
void unpack_floats(const void* panel, int inputs, int output, float* row) {
  for (int i = 0; i < inputs; ++i) row[i] = plain::widen(static_cast<const Weight*>(panel)[i * kPanelOutputs + output]);
}

}  // namespace

std::size_t panel_bytes(WeightFormat format, int groups) {
  if (format == WeightFormat::kQ8) return groups * sizeof(Q8Block);
  return (format == WeightFormat::kBfloat16 ? sizeof(Bfloat16) : sizeof(float)) * groups * kGroupInputs * kPanelOutputs;
}

void pack_row(WeightFormat format, const float* row, int groups, int output, void* panel) {
  switch (format) {
    case WeightFormat::kQ8:
      for (int group = 0; group < groups; ++group) {
        pack_q8(row + group * kGroupInputs, output, static_cast<Q8Block*>(panel)[group]);
      }
      break;
    case WeightFormat::kBfloat16:
      for (int i = 0; i < groups * kGroupInputs; ++i) {
        static_cast<Bfloat16*>(panel)[i * kPanelOutputs + output] = static_cast<Bfloat16>(float_to_bfloat16(row[i]));
      }
      break;
    case WeightFormat::kFloat32:
      for (int i = 0; i < groups * kGroupInputs; ++i) static_cast<float*>(panel)[i * kPanelOutputs + output] = row[i];
      break;
  }
}

void unpack_row(WeightFormat format, const void* panel, int groups, int output, float* row) {
  switch (format) {
    case WeightFormat::kQ8:
      for (int group = 0; group < groups; ++group) {
        unpack_q8(static_cast<const Q8Block*>(panel)[group], output, row + group * kGroupInputs);
      }
      break;
    case WeightFormat::kBfloat16:
      unpack_floats<Bfloat16>(panel, groups * kGroupInputs, output, row);
      break;
    case WeightFormat::kFloat32:
      unpack_floats<float>(panel, groups * kGroupInputs, output, row);
      break;
  }
}

}  // namespace braid::kernels
