// Rotary positions: which angle each pair of a head's dimensions turns by.
#pragma once

#include <optional>

#include "checkpoint/config.h"
#include "device/operations.h"

namespace braid {

// Pairs of `dimensions` in all. In f32, as transformers does it: at a distant position, the last bit of a frequency
// shows.
std::vector<float> rope_frequencies(double theta, double dimensions);

class Rope {
 public:
  // Where a family's config keeps the settings.
  struct Source {
    std::string_view layer_type;           // whose settings count, if `rope_parameters` has some for each
    const char* theta_key = "rope_theta";  // at the top level, in older configs
    bool is_scaled = true;                 // by their `rope_scaling`
    // The share of a head that turns unless the config says. If it is not set, plain RoPE turns all whatever it says.
    std::optional<double> fraction;
    bool turns_all = false;         // the head is only the part that turns, so the config's share is of something else
    bool yarn_is_longrope = false;  // as in Phi-3's oldest configs
  };

  Rope(const Config& config, int head_size, const Source& source);
  bool operator==(const Rope&) const = default;

  int pairs() const { return table_.pairs(); }
  // The context that YaRN stretches it to, or 0.
  double stretched_context() const { return stretched_context_; }
  // What YaRN multiplies the scores of latent attention by.
  double score_gain() const { return score_gain_; }
  // If it is not 0, every token of a longer sequence turns by the long table.
  int short_context() const { return short_context_; }
  const RopeTable& table(bool is_long = false) const { return is_long && short_context_ > 0 ? long_table_ : table_; }

 private:
  class Settings;

  void stretch_as_llama3(const Settings& settings);
  void stretch_as_yarn(const Config& config, const Settings& settings, double theta);
  void stretch_as_longrope(const Config& config, const Settings& settings);
  void assign_axes(const Config& holder);

  RopeTable table_, long_table_;
  double stretched_context_ = 0, score_gain_ = 1;
  int short_context_ = 0;
};

}  // namespace braid
