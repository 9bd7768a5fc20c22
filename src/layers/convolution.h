// A causal depthwise convolution along a sequence, whose last inputs are the first state of its sublayer.
#pragma once

#include "layers/sublayer.h"

namespace braid {

inline constexpr int kMaxTaps = 64;

class Convolution {
 public:
  // `name` is what comes before ".weight".
  Convolution(const std::string& name, int channels, int taps, bool has_bias = false, int dilation = 1)
      : weights_{name + ".weight", {channels, 1, taps}, Vector::Form::kTapsFirst}, dilation_(dilation) {
    if (has_bias) biases_ = Vector{name + ".bias", {channels}};
  }

  void list_weights(WeightList& list) {
    list.add(weights_);
    if (biases_) list.add(*biases_);
  }

  StateDeclaration state() const {
    return {.name = "conv",
            .shape = {weights_.shape.front(), (weights_.shape.back() - 1) * dilation_},
            .rows_per_piece = kPieceChannels};
  }

  // Replaces `values` with SiLU of their convolution, or with the convolution times `gates` if there are any.
  void run(const Step& step, Rows values, Rows gates = {}) const {
    step.device.convolve({values, gates, weights_, if_any(biases_), step.states.front(), dilation_});
  }

 private:
  Vector weights_;
  std::optional<Vector> biases_;
  int dilation_;
};

}  // namespace braid
