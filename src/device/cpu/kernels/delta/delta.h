// The gated delta rule for one head, token by token:
//
//   S = decay * S;   S += key (x) beta * (value - key . S);   output = query . S
#pragma once

namespace braid::kernels {

struct DeltaRun {
  float* state;  // as state_strips.h says
  int key_size;
  int value_size;
  int tokens;
  const float* queries;  // [token][key_size]
  const float* keys;     // [token][key_size]
  const float* decays;   // [token]
  const float* betas;    // [token]
  float* values;         // [token][value_size]; the outputs replace them
  // [token][key_size], if each row of the state decays by a factor of its own: those, and the keys times those.
  // `decays` then holds ones.
  const float* row_decays = nullptr;
  const float* decayed_keys = nullptr;
};

struct DeltaKernels {
  void (*advance)(const DeltaRun& run);
};

const DeltaKernels& plain_delta_kernels();

}  // namespace braid::kernels
