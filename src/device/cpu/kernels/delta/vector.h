// The gated delta rule, for any `Simd` type.
//
// Some columns go through the whole run at a time. Each token takes one pass over them, which also makes the next
// token's prediction.
#pragma once

#include "device/cpu/kernels/delta/delta.h"
#include "device/cpu/kernels/sets/vector_math.h"
#include "device/cpu/kernels/state_strips.h"

namespace braid::kernels {

template <class Simd>
class VectorDelta {
 public:
  static DeltaKernels kernels() { return {advance}; }

 private:
  using Floats = typename Simd::Floats;
  using Math = VectorMath<Simd>;
  static constexpr int kLanes = Simd::kLanes;
  static constexpr int kStripVectors = 4;

  static void advance(const DeltaRun& run) {
    if (run.row_decays != nullptr)
      return run.tokens == 1 ? advance_all<true, true>(run) : advance_all<false, true>(run);
    run.tokens == 1 ? advance_all<true, false>(run) : advance_all<false, false>(run);
  }

  template <bool kIsLone, bool kIsByRow>
  static void advance_all(const DeltaRun& run) {
    constexpr int kMost = kIsLone ? lone_token_vectors(kStripVectors, kLanes) : kStripVectors;
    for_strips<kMost, kLanes>(run.value_size, [&](int first, auto vectors, auto lanes) {
      advance_strip<vectors, kIsLone, kIsByRow>(run, first, lanes);
    });
  }

  template <int kVectors, bool kIsLone, bool kIsByRow, class Lanes>
  [[gnu::noinline, gnu::flatten]] static void advance_strip(const DeltaRun run, int first, Lanes lanes) {
    StateColumns columns(run.state, run.key_size, run.value_size, first);
    if (kVectors * kLanes >= kStripColumns) columns.row_floats = kStripColumns;  // so that the compiler knows it
    // A lone token fetches a line for each row of both its passes, so that memory never rests.
    const float* ahead = columns.first + columns.strip_floats / 2 + 512;
    const auto fetch = [&] {
      if (kIsLone) __builtin_prefetch(ahead += 16, 1, 2);
    };

    const float* const asking = kIsByRow ? run.decayed_keys : run.keys;
    Floats predictions[kVectors] = {};  // key . S, before any decay that all rows share
    for (int row = 0; row < run.key_size; ++row) {
      fetch();
      const Floats key = Simd::splat(asking[row]);
      unroll<kVectors>([&](auto vector) {
        const float* cell = columns.cell(row, vector * kLanes);
        if (!kIsLone && vector * kLanes % 16 == 0) __builtin_prefetch(cell + 1024, 1, 2);
        predictions[vector] = Simd::fma(Math::load(cell, lanes), key, predictions[vector]);
      });
    }

    for (int token = 0; token < run.tokens; ++token) {
      const float* query = run.queries + token * run.key_size;
      const float* key = run.keys + token * run.key_size;
      const float* next_key = asking + (token + 1 < run.tokens ? token + 1 : token) * run.key_size;
      float* value = run.values + token * run.value_size + first;
      const Floats decay = Simd::splat(run.decays[token]);
      Floats corrections[kVectors], outputs[kVectors] = {};
      unroll<kVectors>([&](auto vector) {
        corrections[vector] =
            (Math::load(value + vector * kLanes, lanes) - decay * predictions[vector]) * run.betas[token];
        predictions[vector] = Floats{};
      });
      for (int row = 0; row < run.key_size; ++row) {
        fetch();
        const Floats own = Simd::splat(key[row]), asked = Simd::splat(query[row]), next = Simd::splat(next_key[row]);
        const Floats share = kIsByRow ? Simd::splat(run.row_decays[token * run.key_size + row]) : decay;
        unroll<kVectors>([&](auto vector) {
          float* cell = columns.cell(row, vector * kLanes);
          const Floats kept = Simd::fma(Math::load(cell, lanes), share, Simd::splat(kStateFloor));
          const Floats state = Simd::fma(own, corrections[vector], kept);
          Math::store(cell, state, lanes);
          outputs[vector] = Simd::fma(state, asked, outputs[vector]);
          if (!kIsLone) predictions[vector] = Simd::fma(state, next, predictions[vector]);
        });
      }
      unroll<kVectors>([&](auto vector) { Math::store(value + vector * kLanes, outputs[vector], lanes); });
    }
  }
};

}  // namespace braid::kernels
