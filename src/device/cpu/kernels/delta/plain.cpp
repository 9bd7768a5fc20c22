#include "device/cpu/kernels/delta/delta.h"
#include "device/cpu/kernels/plain_math.h"
#include "device/cpu/kernels/state_strips.h"

namespace braid::kernels {
namespace {

using plain::fused;

void advance(const DeltaRun& run) {
  for (int column = 0; column < run.value_size; ++column) {
    const StateColumns state(run.state, run.key_size, run.value_size, column);
    for (int token = 0; token < run.tokens; ++token) {
      const float* const query = run.queries + token * run.key_size;
      const float* const key = run.keys + token * run.key_size;
      const float decay = run.decays[token];
      float& value = run.values[token * run.value_size + column];
      const bool is_by_row = run.row_decays != nullptr;
      const float* const asking = is_by_row ? run.decayed_keys + token * run.key_size : key;
      float prediction = 0;
      for (int row = 0; row < run.key_size; ++row) prediction = fused(*state.cell(row, 0), asking[row], prediction);
      const float correction = (value - decay * prediction) * run.betas[token];
      value = 0;
      for (int row = 0; row < run.key_size; ++row) {
        float& cell = *state.cell(row, 0);
        const float kept = fused(cell, is_by_row ? run.row_decays[token * run.key_size + row] : decay, kStateFloor);
        cell = fused(key[row], correction, kept);
        value = fused(cell, query[row], value);
      }
    }
  }
}

}  // namespace

const DeltaKernels& plain_delta_kernels() {
  static constexpr DeltaKernels kKernels{advance};
  return kKernels;
}

}  // namespace braid::kernels
