// The groups of weights that a device's operations take.
#pragma once

#include <optional>
#include <string>

#include "checkpoint/weight.h"
#include "device/activation.h"

namespace braid {

// x / sqrt(mean(x^2) + epsilon) * weights * gain
struct RmsNorm {
  Vector weights;
  float epsilon = 0;
  float gain = 1;

  // Without weights, so it is never listed. Only Device::normalize() takes such a one.
  static RmsNorm bare(int size, float epsilon) { return {{.shape = {size}}, epsilon}; }
  int size() const { return static_cast<int>(weights.shape.front()); }
};

// centred(x - mean(x)) + bias
struct LayerNorm {
  RmsNorm centred;
  Vector bias;

  void list_weights(WeightList& list) {
    list.add(centred.weights);
    list.add(bias);
  }
};

// (matrix x + bias) * gain
struct Linear {
  // `name` is what comes before ".weight".
  Linear(const std::string& name, int outputs, int inputs, bool has_bias = false,
         Matrix::Role role = Matrix::Role::kPlain)
      : matrix{.name = name + ".weight", .outputs = outputs, .inputs = inputs, .role = role} {
    if (has_bias) bias = Vector{name + ".bias", {outputs}};
  }

  void list_weights(WeightList& list) {
    list.add(matrix);
    if (bias) list.add(*bias);
  }

  Matrix matrix;
  std::optional<Vector> bias;
  float gain = 1;  // unless it is 1, the output cannot accumulate
};

// Lists two that one Product reads together.
inline void list_gated(WeightList& list, Linear& gate, Linear& linear) {
  list.matrices.push_back({&gate.matrix, &linear.matrix});
  if (gate.bias) list.add(*gate.bias);
  if (linear.bias) list.add(*linear.bias);
}

// down(activation(gate(x)) * up(x)), or down(activation(up(x)))
struct MlpWeights {
  std::optional<Linear> gate;
  Linear up, down;
  Activation activation;
  GateLimits limits;

  int inner_size() const { return down.matrix.inputs; }
  // Apart, since a step reads the first half of all its experts before the second.
  void list_first_half(WeightList& list) { gate ? list_gated(list, *gate, up) : up.list_weights(list); }
};

// How fast each head of a recurrent layer forgets. From a token's projection p, it takes the time
// interval = softplus(p + bias), and the share exp(rate * interval) of the state outlasts it.
struct Decay {
  // `name` is what comes before ".A_log".
  Decay(const std::string& name, int heads, int head_channels = 1)
      : rates{name + ".A_log", {heads}, Vector::Form::kNegativeExp},
        biases{name + ".dt_bias", {std::int64_t{heads} * head_channels}} {}

  void list_weights(WeightList& list) {
    list.add(rates);
    list.add(biases);
  }

  Vector rates, biases;
};

// Null if there is none.
template <class Weights>
const Weights* if_any(const std::optional<Weights>& weights) {
  return weights ? &*weights : nullptr;
}

}  // namespace braid
