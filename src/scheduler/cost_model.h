// Predicts how long a step takes, and learns from each step that has run.
#pragma once

#include <array>

#include "plan/step.h"

namespace braid {

// What a step's time depends on. The time is a sum with one price for each term.
struct StepWork {
  enum Term {
    kSteps,         // always 1: the weights are read once
    kRows,          // tokens that go through the layers
    kLogitRows,     // tokens that go through the output head too
    kContextReads,  // cached tokens that a span reads
    kAttentionPairs,
    kTermCount,
  };
  using Terms = std::array<double, kTermCount>;

  Terms amounts{1};

  [[nodiscard]] StepWork with(const Span& span) const;
};

// A Kalman filter over the logarithms of the prices. So prices stay positive and errors count as ratios; the first
// step scales all prices to the model and the machine; and a run of like steps leaves alone what it does not show.
class CostModel {
 public:
  CostModel();

  double seconds(const StepWork& work) const;
  void observe(const StepWork& work, double elapsed_seconds);

 private:
  void forget(double share);
  void move_prices(const StepWork::Terms& log_changes);

  StepWork::Terms prices_;
  std::array<StepWork::Terms, StepWork::kTermCount> covariance_{};
  int surprises_ = 0;  // steps in a row that were far slower (above 0) or far faster than predicted
};

}  // namespace braid
