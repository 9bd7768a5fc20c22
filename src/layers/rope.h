// Rotary positions: which angle each pair of a head's dimensions turns by.
#pragma once

#include <vector>

#include "checkpoint/config.h"

namespace braid {

class Rope {
 public:
  Rope() = default;  // turns nothing
  // `default_fraction` is the share of a head that turns if the config does not say.
  Rope(const Config& config, int head_size, double default_fraction);

  int pairs() const { return static_cast<int>(frequencies_.size()); }
  // Writes pairs() cosines, and then as many sines.
  void angles(int position, float* output) const;

 private:
  void stretch_as_llama3(const Config& settings);
  void stretch_as_yarn(const Config& config, const Config& settings, double theta);

  std::vector<float> frequencies_;
  float magnitude_ = 1;
};

}  // namespace braid
