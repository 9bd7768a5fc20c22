// Qwen3.5, 3.6 and 3.8: each layer has Gated DeltaNet or gated attention, and then an MLP or experts.
#include "layers/attention.h"
#include "layers/experts.h"
#include "layers/gated_delta.h"
#include "layers/mlp.h"
#include "models/family.h"

namespace braid {
namespace {

constexpr const char* kFull = "full_attention";
constexpr const char* kLinear = "linear_attention";
constexpr int kMaxTaps = 64;

std::vector<std::string> read_layer_types(const Config& config, int layer_count) {
  if (!config.has("layer_types")) {
    const int interval = config.size_or("full_attention_interval", 4);
    std::vector<std::string> types;
    for (int number = 1; number <= layer_count; ++number) types.emplace_back(number % interval == 0 ? kFull : kLinear);
    return types;
  }
  std::vector<std::string> types = config.texts("layer_types");
  for (const std::string& type : types) {
    if (type == kFull || type == kLinear) continue;
    config.refuse("layer_types", fmt::format("may hold {} and {}, found \"{}\"", kFull, kLinear, printable(type)));
  }
  if (std::ssize(types) != layer_count) {
    config.refuse("layer_types",
                  fmt::format("has {} entries, but 'num_hidden_layers' is {}", types.size(), layer_count));
  }
  return types;
}

Attention::Settings read_attention(const FamilySettings& settings) {
  const Config& config = settings.config;
  const int heads = config.size("num_attention_heads", kMaxHeads);
  return {.hidden_size = settings.hidden_size,
          .shape = {heads, settings.shared_heads("num_key_value_heads", heads), config.size("head_dim", kMaxHeadSize),
                    settings.cache_type},
          .has_bias = config.flag_or("attention_bias", false),
          .is_gated = true,
          .head_norms = settings.norms};
}

GatedDelta::Settings read_delta(const FamilySettings& settings) {
  const Config& config = settings.config;
  const int value_heads = config.size("linear_num_value_heads", kMaxHeads);
  return {.hidden_size = settings.hidden_size,
          .key_heads = settings.shared_heads("linear_num_key_heads", value_heads),
          .value_heads = value_heads,
          .key_size = config.size("linear_key_head_dim", kMaxHeadSize),
          .value_size = config.size("linear_value_head_dim", kMaxHeadSize),
          .taps = config.size("linear_conv_kernel_dim", kMaxTaps),
          .heads_cycle = config.flag_or("linear_value_heads_cycle", false)};
}

template <class FeedForward>
void add_layers(const FamilySettings& settings, const typename FeedForward::Settings& mlp, Model& model) {
  const Config& config = settings.config;
  for (const std::string& type : read_layer_types(config, settings.layer_count)) {
    const auto index = static_cast<int>(model.layers.size());
    auto& sublayers = model.layers.emplace_back(Layer{type}).sublayers;
    const RmsNorm norm = settings.norm(index, "input_layernorm");
    if (type == kFull) {
      const Attention::Settings attention = read_attention(settings);
      if (model.rope.pairs() == 0) model.rope = Rope(config, attention.shape.head_size, 0.25);
      sublayers.push_back(std::make_unique<Attention>(norm, FamilySettings::name(index, "self_attn"), attention));
    } else {
      sublayers.push_back(
          std::make_unique<GatedDelta>(norm, FamilySettings::name(index, "linear_attn"), read_delta(settings)));
    }
    sublayers.push_back(std::make_unique<FeedForward>(settings.norm(index, "post_attention_layernorm"),
                                                      FamilySettings::name(index, "mlp"), mlp));
  }
}

}  // namespace

void add_qwen3_5_layers(const FamilySettings& settings, Model& model) {
  add_layers<Mlp>(settings, {settings.hidden_size, settings.config.size("intermediate_size")}, model);
}

void add_qwen3_5_moe_layers(const FamilySettings& settings, Model& model) {
  const Config& config = settings.config;
  const int experts = config.size("num_experts", std::min<int>(kMaxExperts, kMaxTensors / 4 / settings.layer_count));
  add_layers<Experts>(settings,
                      {settings.hidden_size, experts, config.size("num_experts_per_tok", experts),
                       config.size("moe_intermediate_size"), config.size("shared_expert_intermediate_size")},
                      model);
}

}  // namespace braid
