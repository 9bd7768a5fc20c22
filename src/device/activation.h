// The functions that a device applies to each value alone.
#pragma once

namespace braid {

enum class Activation { kNone, kSilu, kSigmoid, kTanh, kGeluTanh, kSquaredRelu, kGelu, kExp, kSoftplus };
inline constexpr int kActivations = 9;

// Makes a gated product bound_value(value) * bound_gate(activation(bound_input(gate))). NaN stays NaN.
struct GateLimits {
  float most_input = 0, most_gate = 0;
  float most_value = 0;  // on either side; 0 if there are no limits at all
  float value_offset = 0;

  constexpr explicit operator bool() const { return most_value != 0; }
  constexpr float bound_input(float gate) const { return most_input < gate ? most_input : gate; }
  constexpr float bound_gate(float gate) const { return most_gate < gate ? most_gate : gate; }
  constexpr float bound_value(float value) const {
    return (most_value < value ? most_value : value < -most_value ? -most_value : value) + value_offset;
  }
};

}  // namespace braid
