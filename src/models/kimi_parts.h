// What Kimi Linear and Ling 3 share. Their configs have two words for many settings.
#pragma once

#include <cmath>

#include "layers/gated_delta.h"
#include "layers/latent_attention.h"
#include "models/family.h"

namespace braid {

inline void start_kimi(Blueprint& build, std::vector<Renaming> own) {
  build.model.max_positions = build.config.size_or("model_max_length", build.model.max_positions, kMaxPositions);
  own.insert(own.end(), {{"self_attn.forget_gate", "self_attn", false}, {"shared_experts", "shared_expert"}});
  build.model.renamings = std::move(own);
}

inline GatedDelta::Settings kimi_delta(const Blueprint& build, int heads, int head_size, int taps) {
  build.require_silu("hidden_act");
  return {.hidden_size = build.hidden_size,
          .key_heads = heads,
          .value_heads = heads,
          .key_size = head_size,
          .value_size = head_size,
          .taps = taps,
          .epsilon = build.norms.epsilon,
          .activation = Activation::kSigmoid,
          .decays_by_channel = true,
          .is_joined = false};
}

inline LatentAttention::Settings read_latent_attention(const Blueprint& build) {
  const Config& config = build.config;
  LatentAttention::Settings attention{.hidden_size = build.hidden_size,
                                      .heads = config.size("num_attention_heads", kMaxHeads),
                                      .latent_size = config.size("kv_lora_rank", kMaxHeadSize),
                                      .query_rank = config.count("q_lora_rank"),
                                      .plain_size = config.size("qk_nope_head_dim", kMaxHeadSize),
                                      .position_size = config.size("qk_rope_head_dim", kMaxHeadSize),
                                      .value_size = config.size("v_head_dim", kMaxHeadSize),
                                      .cache_type = build.cache_type,
                                      .has_bias = config.flag_or("attention_bias", false)};
  attention.score_gain = 1 / std::sqrt(static_cast<float>(attention.plain_size + attention.position_size));
  return attention;
}

// Of the layer that was started last.
inline bool has_kimi_experts(const Blueprint& build) {
  const Config& config = build.config;
  if (!config.has("mlp_layer_types")) return build.layer_index() >= config.count("first_k_dense_replace");
  const std::vector<std::string> types = build.listed_types("mlp_layer_types", {"dense", "sparse"});
  if (std::ssize(types) != build.layer_count()) config.refuse("mlp_layer_types", "must have an entry for each layer");
  return types[build.layer_index()] == "sparse";
}

inline Experts::Settings read_kimi_experts(const Blueprint& build) {
  const Config& config = build.config;
  Experts::Settings experts{.hidden_size = build.hidden_size,
                            .router = build.router(build.either({"num_local_experts", "num_experts"}),
                                                   build.either({"num_experts_per_token", "num_experts_per_tok"})),
                            .expert = build.mlp("moe_intermediate_size")};
  const int shared =
      config.count(build.either({"num_shared_experts", "n_shared_experts"}), kMaxExtent / experts.expert.inner_size);
  if (shared > 0) experts.shared.emplace(experts.expert).inner_size *= shared;
  const int groups = build.divisor(build.either({"num_expert_group", "n_group"}), experts.router.expert_count);
  experts.router.normalizes = config.flag_or("moe_renormalize", experts.router.normalizes);
  experts.router.sigmoid = {true, groups, config.size("topk_group", groups), 1e-20F,
                            build.gain("routed_scaling_factor")};
  return experts;
}

// Each reader gives the settings of its sublayer, in the layer that was started last.
inline void add_kimi_layers(Blueprint& build, const std::function<std::string_view(int)>& type_of,
                            const std::function<LatentAttention::Settings(Blueprint&)>& read_attention,
                            GatedDelta::Settings (*read_delta)(const Blueprint&),
                            Experts::Settings (*read_experts)(const Blueprint&)) {
  for (const std::string& type : build.layer_types({kFullAttention, kLinearAttention}, type_of)) {
    build.start_layer(type);
    const RmsNorm norm = build.norm("input_layernorm");
    build.add(type == kFullAttention ? build.make<LatentAttention>(norm, "self_attn", read_attention(build))
                                     : build.make<GatedDelta>(norm, "self_attn", read_delta(build)));
    if (has_kimi_experts(build)) {
      build.add(build.make<Experts>(build.norm("post_attention_layernorm"), "mlp", read_experts(build)));
    } else {
      build.add_mlp(build.mlp());
    }
  }
}

}  // namespace braid
