// Qwen3.5's vision tower: patches go through a bidirectional transformer, and each square of them becomes one token.
#include <cmath>

#include "base/error.h"
#include "base/json.h"
#include "models/vision.h"

namespace braid {
namespace {

constexpr int kMaxWidth = 1 << 14, kMaxPatchSide = 128, kMaxMergeSide = 8, kMaxFrames = 8, kMaxPixels = 1 << 30;
constexpr int kReleasedMinPixels = 1 << 16, kReleasedMaxPixels = 1 << 24;
constexpr float kReleasedStatistic = 0.5F;

TowerSettings read_tower(const Config& config, int hidden_size) {
  const int positions = config.size_or("num_position_embeddings", 2304);
  const std::optional<Config> rope = config.section("rope_parameters");
  const TowerSettings tower{
      .depth = config.size("depth", kMaxLayers),
      .width = config.size("hidden_size", kMaxWidth),
      .inner_size = config.size("intermediate_size"),
      .heads = config.size("num_heads", kMaxWidth),
      .output_size = config.size("out_hidden_size"),
      .patch_side = config.size_or("patch_size", 16, kMaxPatchSide),
      .merge_side = config.size_or("spatial_merge_size", 2, kMaxMergeSide),
      .grid_side = static_cast<int>(std::sqrt(positions)),
      .frames = config.size_or("temporal_patch_size", 2, kMaxFrames),
      .rope_theta = static_cast<float>(rope ? rope->positive_or("rope_theta", 1e4) : 1e4),
  };
  if (tower.grid_side * tower.grid_side != positions)
    config.refuse("num_position_embeddings", fmt::format("must be a square, found {}", positions));
  if (tower.width % (4 * tower.heads) != 0) {
    config.refuse("num_heads", fmt::format("must cut {} into heads of a multiple of 4 dimensions, found {}",
                                           tower.width, tower.heads));
  }
  if (tower.output_size != hidden_size) {
    config.refuse("out_hidden_size",
                  fmt::format("is {}, but the text model's hidden size is {}", tower.output_size, hidden_size));
  }
  if (const std::string activation = config.text_or("hidden_act", "gelu_pytorch_tanh");
      activation != "gelu_pytorch_tanh" && activation != "gelu_new") {
    config.refuse("hidden_act", fmt::format("must be gelu_pytorch_tanh, found \"{}\"", printable(activation)));
  }
  return tower;
}

// One number for each channel, or one for all.
std::array<float, kChannels> read_statistic(const Config& processor, const char* key, bool must_be_positive) {
  std::array<float, kChannels> values{kReleasedStatistic, kReleasedStatistic, kReleasedStatistic};
  const Json* given = processor.raw(key);
  for (int channel = 0; given != nullptr && channel < kChannels; ++channel) {
    const Json& value = given->is_array() && given->size() == kChannels ? (*given)[channel] : *given;
    if (!value.is_number() || (must_be_positive && value.get<float>() <= 0))
      processor.refuse(key, fmt::format("must hold {} numbers{}", kChannels, must_be_positive ? " above 0" : ""));
    values[channel] = value.get<float>();
  }
  return values;
}

// `size` calls an area an edge. Older files have the other key, which wins.
int read_area(const Config& processor, const char* key, const char* edge_key, int absent) {
  const std::optional<Config> size = processor.section("size");
  if (size) absent = size->size_or(edge_key, size->size_or(key, absent, kMaxPixels), kMaxPixels);
  return processor.size_or(key, absent, kMaxPixels);
}

}  // namespace

std::optional<std::string_view> image_placeholder(std::string_view model_type) {
  return model_type.starts_with("qwen3_5") || model_type.starts_with("qwen4") ? std::optional("<|image_pad|>")
                                                                              : std::nullopt;
}

VisionDescription describe_vision(const Config& tower, const Config& processor, int hidden_size, DType dtype) {
  TowerSettings settings = read_tower(tower, hidden_size);
  settings.key_type = dtype == DType::kFloat32 ? ElementType::kFloat32 : ElementType::kFloat16;
  settings.pixel_scale = processor.flag_or("do_rescale", true)
                             ? static_cast<float>(processor.positive_or("rescale_factor", 1.0 / 255))
                             : 1;
  settings.deviation.fill(1);
  if (processor.flag_or("do_normalize", true)) {
    settings.mean = read_statistic(processor, "image_mean", false);
    settings.deviation = read_statistic(processor, "image_std", true);
  }
  for (const auto& [key, side] : {std::pair{"patch_size", settings.patch_side}, {"merge_size", settings.merge_side}}) {
    if (processor.size_or(key, side) != side) processor.refuse(key, fmt::format("must be the tower's, {}", side));
  }
  return {settings,
          {.token_side = settings.patch_side * settings.merge_side,
           .min_pixels = read_area(processor, "min_pixels", "shortest_edge", kReleasedMinPixels),
           .max_pixels = read_area(processor, "max_pixels", "longest_edge", kReleasedMaxPixels)}};
}

}  // namespace braid
