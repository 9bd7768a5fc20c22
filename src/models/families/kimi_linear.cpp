// Kimi Linear: the delta rule with a decay for each channel, or latent attention without RoPE, and then experts.
#include "models/kimi_parts.h"

namespace braid::families::kimi_linear {
namespace {

constexpr const char* kDefaults = R"({
  "rms_norm_eps": 1e-5, "max_position_embeddings": 1048576, "first_k_dense_replace": 1, "n_shared_experts": 1,
  "n_group": 1, "topk_group": 1, "routed_scaling_factor": 2.446})";

GatedDelta::Settings read_delta(const Blueprint& build) {
  const std::optional<Config> section = build.config.section("linear_attn_config");
  const auto size = [&](std::string_view inner, std::string_view outer, int most) {
    return section && section->has(inner) ? section->size(inner, most) : build.config.size(outer, most);
  };
  GatedDelta::Settings delta = kimi_delta(build, size("num_heads", "linear_num_heads", kMaxHeads),
                                          size("head_dim", "linear_head_dim", kMaxHeadSize),
                                          size("short_conv_kernel_size", "linear_conv_kernel_dim", kMaxTaps));
  delta.gate_rank = delta.key_size;
  return delta;
}

void add_layers(Blueprint& build) {
  const Config& config = build.config;
  build.require_usual("mla_use_nope", "true");
  build.require_usual("moe_router_activation_func", R"("sigmoid")");
  start_kimi(build, {{"block_sparse_moe", "mlp"}, {"w1", "gate_proj"}, {"w3", "up_proj"}, {"w2", "down_proj"}});
  const auto type_of = [&](int index) {
    const std::optional<Config> section = config.section("linear_attn_config");
    const bool is_full = section && section->has("full_attn_layers")
                             ? std::ranges::count(section->ids("full_attn_layers"), index + 1) > 0
                             : index > 0 && index % 4 == 0;
    return is_full ? kFullAttention : kLinearAttention;
  };
  add_kimi_layers(build, type_of, read_latent_attention, read_delta, read_kimi_experts);
}

}  // namespace

Family family() { return {.model_types = {"kimi_linear"}, .add_layers = add_layers, .defaults = kDefaults}; }

}  // namespace braid::families::kimi_linear
