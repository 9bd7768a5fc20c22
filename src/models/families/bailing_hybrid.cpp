// Ling 3: Kimi Linear's layers, with a bound on the decay, RoPE and gates on the attention, and limits on the experts.
#include <limits>

#include "base/json.h"
#include "models/kimi_parts.h"

namespace braid::families::bailing_hybrid {
namespace {

constexpr const char* kDefaults = R"({
  "max_position_embeddings": 262144, "rope_theta": 6e6, "layer_group_size": 6, "first_k_dense_replace": 2,
  "n_shared_experts": 1, "n_group": 8, "topk_group": 4, "routed_scaling_factor": 2.5, "short_conv_kernel_size": 4,
  "kda_lower_bound": -5})";

// A saved config has the size of the attention's turning part in `head_dim`, and the delta rule's under another key.
GatedDelta::Settings read_delta(const Blueprint& build) {
  const Config& config = build.config;
  GatedDelta::Settings delta =
      kimi_delta(build, config.size(build.either({"linear_num_heads", "num_attention_heads"}), kMaxHeads),
                 config.size(build.either({"linear_head_dim", "head_dim"}), kMaxHeadSize),
                 config.size(build.either({"linear_conv_kernel_dim", "short_conv_kernel_size"}), kMaxTaps));
  if (!config.flag_or("kda_safe_gate", true)) return delta;
  const Json& bound = *config.raw("kda_lower_bound");
  if (!bound.is_number() || !std::isnormal(bound.get<float>()) || bound > 0)
    config.refuse("kda_lower_bound", "must be a number below 0");
  delta.least_log_decay = bound.get<float>();
  return delta;
}

LatentAttention::Settings read_attention(Blueprint& build) {
  LatentAttention::Settings attention = read_latent_attention(build);
  const int index = build.add_rope(attention.position_size, {.layer_type = kFullAttention, .turns_all = true});
  const Rope& rope = build.model.ropes[index];
  if (2 * rope.pairs() != attention.position_size) build.config.refuse("qk_rope_head_dim", "must all turn");
  attention.rope = index;
  attention.score_gain *= static_cast<float>(rope.score_gain());
  attention.has_head_gates = true;
  return attention;
}

// The list has a number for each layer, and 0 for no limit.
GateLimits read_limits(const Blueprint& build, std::string_view key) {
  const Json* const list = build.config.raw(key);
  if (list == nullptr) return {};
  if (!list->is_array() || std::ssize(*list) < build.layer_count() ||
      !std::all_of(list->begin(), list->end(), [](const Json& limit) { return limit.is_number() && limit >= 0; }))
    build.config.refuse(key, "must hold a number from 0 for each layer");
  const auto limit = (*list)[build.layer_index()].get<float>();
  return {std::numeric_limits<float>::infinity(), limit, limit};
}

Experts::Settings read_experts(const Blueprint& build) {
  Experts::Settings experts = read_kimi_experts(build);
  experts.expert.limits = read_limits(build, "expert_swiglu_limit_list");
  if (experts.shared) experts.shared->limits = read_limits(build, "share_expert_swiglu_limit_list");
  return experts;
}

void add_layers(Blueprint& build) {
  build.require_usual("use_mla_nope", "false");
  build.require_usual("rope_interleave", "true");
  build.require_usual("linear_silu", "true");
  build.require_usual("score_function", R"("sigmoid")");
  start_kimi(build, {{"word_embeddings", "embed_tokens"},
                     {"attention", "self_attn"},
                     {"dense", "o_proj"},
                     {"expert_bias", "e_score_correction_bias"}});
  const auto type_of = [&](int index) {
    return (index + 1) % build.config.size("layer_group_size") == 0 ? kFullAttention : kLinearAttention;
  };
  add_kimi_layers(build, type_of, read_attention, read_delta, read_experts);
}

}  // namespace

Family family() { return {.model_types = {"bailing_hybrid"}, .add_layers = add_layers, .defaults = kDefaults}; }

}  // namespace braid::families::bailing_hybrid
