#include "layers/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace braid {
namespace {

constexpr double kDefaultTheta = 10000;
constexpr double kTurn = 2 * std::numbers::pi;
constexpr const char* kOriginalContext = "original_max_position_embeddings";

// `share` is 0 for a frequency that stays, and 1 for one that is slowed by all of `factor`.
float slowed(float frequency, double factor, double share) {
  return static_cast<float>(frequency * std::lerp(1.0, 1 / factor, std::clamp(share, 0.0, 1.0)));
}

}  // namespace

// Older configs have the same settings at their top level and in `rope_scaling`.
Rope::Rope(const Config& config, int head_size, double default_fraction) {
  const std::optional<Config> section = config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  const auto holder_of = [&](const char* key) -> const Config& {
    return section && section->has(key) ? *section : config;
  };
  const double theta = holder_of("rope_theta").positive_or("rope_theta", kDefaultTheta);
  const Config& holder = holder_of("partial_rotary_factor");
  const double dimensions = std::floor(head_size * holder.positive_or("partial_rotary_factor", default_fraction));
  if (dimensions < 1 || 2 * std::ceil(dimensions / 2) > head_size) {
    holder.refuse("partial_rotary_factor",
                  fmt::format("makes {} of a head's {} dimensions turn", dimensions, head_size));
  }
  // In f32, as transformers does it: at a distant position, the last bit of a frequency shows.
  for (int i = 0; i < dimensions; i += 2) {
    frequencies_.push_back(1 /
                           std::pow(static_cast<float>(theta), static_cast<float>(i) / static_cast<float>(dimensions)));
  }
  if (!section) return;

  if (section->has("frequency_divisors")) {  // how GGUF stores Llama 3's stretching
    const std::vector<double> divisors = section->positives("frequency_divisors");
    if (std::ssize(divisors) != pairs())
      section->refuse("frequency_divisors", fmt::format("must hold {} numbers", pairs()));
    for (int i = 0; i < pairs(); ++i) frequencies_[i] = slowed(frequencies_[i], divisors[i], 1);
  }
  const char* const type_key = section->has("rope_type") ? "rope_type" : "type";
  const std::string type = section->text_or(type_key, "default");
  if (type == "linear") {
    for (float& frequency : frequencies_) frequency = slowed(frequency, section->positive("factor"), 1);
  } else if (type == "llama3") {
    stretch_as_llama3(*section);
  } else if (type == "yarn") {
    stretch_as_yarn(config, *section, theta);
  } else if (type != "default") {
    section->refuse(type_key, fmt::format("must be default, linear, llama3 or yarn, found \"{}\"", printable(type)));
  }
}

void Rope::stretch_as_llama3(const Config& settings) {
  const double low = settings.positive("low_freq_factor"), high = settings.positive("high_freq_factor");
  if (high < low) settings.refuse("high_freq_factor", "must not be below 'low_freq_factor'");
  for (float& frequency : frequencies_) {
    const double turns = settings.positive(kOriginalContext) * frequency / kTurn;
    frequency = slowed(frequency, settings.positive("factor"), turns >= high ? 0 : (high - turns) / (high - low));
  }
}

void Rope::stretch_as_yarn(const Config& config, const Config& settings, double theta) {
  const double context = config.positive("max_position_embeddings");
  const double original = settings.positive_or(kOriginalContext, context);
  const double factor = settings.positive_or("factor", context / original);
  const auto magnitude = [&](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  const double derived = settings.has("mscale") && settings.has("mscale_all_dim")
                             ? magnitude(settings.positive("mscale")) / magnitude(settings.positive("mscale_all_dim"))
                             : magnitude(1);
  magnitude_ = static_cast<float>(settings.positive_or("attention_factor", derived));

  const auto pair_with = [&](double turns) { return pairs() * std::log(original / (turns * kTurn)) / std::log(theta); };
  double first = pair_with(settings.positive_or("beta_fast", 32)),
         last = pair_with(settings.positive_or("beta_slow", 1));
  if (settings.flag_or("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2.0 * pairs() - 1);
  for (int i = 0; i < pairs(); ++i) {
    frequencies_[i] = slowed(frequencies_[i], factor, (i - first) / (first == last ? 0.001 : last - first));
  }
}

void Rope::angles(int position, float* output) const {
  for (int i = 0; i < pairs(); ++i) {
    const float angle = static_cast<float>(position) * frequencies_[i];
    output[i] = std::cos(angle) * magnitude_;
    output[pairs() + i] = std::sin(angle) * magnitude_;
  }
}

}  // namespace braid
