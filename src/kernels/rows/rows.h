// Element by element along one row. An output may be one of the inputs.
#pragma once

namespace braid::kernels {

struct RowKernels {
  float (*sum_of_squares)(const float* values, int count);
  // output = values * factor * weights. `weights` may be null.
  void (*scale)(const float* values, float factor, const float* weights, int count, float* output);
  // values = values * own_factor + others * other_factor
  void (*blend)(float* values, float own_factor, const float* others, float other_factor, int count);
  // output = values * SiLU(gates), or values * sigmoid(gates)
  void (*gate_silu)(const float* values, const float* gates, int count, float* output);
  void (*gate_sigmoid)(const float* values, const float* gates, int count, float* output);
  // RoPE: turns each pair (values[i], values[pairs + i]) by its angle.
  void (*rotate)(float* values, const float* cosines, const float* sines, int pairs);
};

const RowKernels& plain_row_kernels();

}  // namespace braid::kernels
