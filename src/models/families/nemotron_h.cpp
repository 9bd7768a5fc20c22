// Nemotron-H: each layer is only Mamba-2, attention without RoPE, an ungated MLP, or experts.
#include "models/family.h"

namespace braid::families::nemotron_h {
namespace {

constexpr std::string_view kMlp = "mlp", kMoe = "moe";

std::vector<std::string> read_layer_types(const Blueprint& build) {
  const Config& config = build.config;
  const char* const key = config.has("layers_block_type") ? "layers_block_type"
                          : config.has("layer_types")     ? "layer_types"
                                                          : "hybrid_override_pattern";
  constexpr std::string_view kLetters = "M*-E";
  constexpr std::array kTypes{kLinearAttention, kFullAttention, kMlp, kMoe};
  std::vector<std::string> types;
  if (std::string_view(key).starts_with("layer")) {
    types = build.listed_types(key, {kLinearAttention, kFullAttention, kMlp, kMoe});
  } else {
    for (const char letter : config.text(key).substr(0, kMaxLayers + 1)) {
      if (kLetters.find(letter) == std::string_view::npos) config.refuse(key, "may hold only M, *, - and E");
      types.emplace_back(kTypes[kLetters.find(letter)]);
    }
  }
  if (types.empty() || types.size() > kMaxLayers)
    config.refuse(key, fmt::format("must list 1 to {} layers", kMaxLayers));
  return types;
}

Mamba::Settings read_mamba(const Blueprint& build) {
  const Config& config = build.config;
  build.require_silu("mamba_hidden_act");
  const int heads = config.size("mamba_num_heads", kMaxHeads);
  return {.hidden_size = build.hidden_size,
          .heads = heads,
          .head_size = config.size("mamba_head_dim", kMaxHeadSize),
          .groups = build.divisor(build.either({"mamba_n_groups", "n_groups"}), heads),
          .state_size = config.size("ssm_state_size", kMaxHeadSize),
          .taps = config.size(build.either({"mamba_d_conv", "conv_kernel"}), kMaxTaps),
          .has_conv_bias = config.flag_or(build.either({"mamba_conv_bias", "use_conv_bias"}), true),
          .has_input_bias = config.flag_or("use_bias", false),
          .has_output_bias = config.flag_or("use_bias", false),
          .interval_range = config.range(build.either({"mamba_dt_limit", "time_step_limit"}))};
}

Mlp::Settings read_mlp(const Blueprint& build, const char* size_key) {
  return {build.hidden_size, build.config.size(size_key), build.config.flag_or("mlp_bias", false),
          build.activation("mlp_hidden_act"), false};
}

Experts::Settings read_experts(const Blueprint& build) {
  const Config& config = build.config;
  Experts::Settings experts{.hidden_size = build.hidden_size,
                            .router = build.router("n_routed_experts"),
                            .expert = read_mlp(build, "moe_intermediate_size"),
                            .shared = read_mlp(build, "moe_shared_expert_intermediate_size"),
                            .is_latent = config.has("moe_latent_size"),
                            .has_latent_bias = config.flag_or("mlp_bias", false)};
  experts.expert.hidden_size = config.size_or("moe_latent_size", build.hidden_size);
  experts.expert.has_bias = false;
  const int groups = build.divisor("n_group", experts.router.expert_count);
  experts.router.sigmoid = {true, groups, config.size("topk_group", groups), 1e-20F,
                            build.gain("routed_scaling_factor")};
  return experts;
}

void add_layers(Blueprint& build) {
  build.model.renamings = {
      {"embedding", "embeddings"}, {"embeddings", "embed_tokens"}, {"shared_experts", "shared_expert"}};
  build.model.final_norm = build.norms.make("norm_f", build.hidden_size);
  for (const std::string& type : read_layer_types(build)) {
    build.start_layer(type);
    const RmsNorm norm = build.norm("norm");
    if (type == kLinearAttention) build.add(build.make<Mamba>(norm, "mixer", read_mamba(build)));
    if (type == kMlp) build.add(build.make<Mlp>(norm, "mixer", read_mlp(build, "intermediate_size")));
    if (type == kMoe) build.add(build.make<Experts>(norm, "mixer", read_experts(build)));
    if (type != kFullAttention) continue;
    Attention::Settings attention = build.attention();
    attention.has_bias = false;  // whatever the config says
    build.add(build.make<Attention>(norm, "mixer", attention));
  }
}

constexpr const char* kDefaults = R"({
  "layer_norm_epsilon": 1e-5, "max_position_embeddings": 4096, "mlp_hidden_act": "relu2", "head_dim": 128, "n_group": 1,
  "topk_group": 1})";

std::optional<PublishedSampling> sampling(const Model& /*model*/) {
  return PublishedSampling{{.temperature = 0}, {{.temperature = 0.6F, .top_p = 0.95F}}};
}

}  // namespace

Family family() {
  return {.model_types = {"nemotron_h"},
          .add_layers = add_layers,
          .defaults = kDefaults,
          .epsilon_key = "layer_norm_epsilon",
          .published_sampling = sampling};
}

}  // namespace braid::families::nemotron_h
