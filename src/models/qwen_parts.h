// What the Qwen families share: the mixers of the hybrids, the second half of a layer, and sampling settings.
#pragma once

#include "layers/gated_delta.h"
#include "models/family.h"

namespace braid {

inline std::vector<std::string> read_qwen_layer_types(const Blueprint& build) {
  return build.layer_types({kFullAttention, kLinearAttention}, [&](int index) {
    return (index + 1) % build.config.size_or("full_attention_interval", 4) == 0 ? kFullAttention : kLinearAttention;
  });
}

inline GatedDelta::Settings read_qwen_delta(const Blueprint& build) {
  const Config& config = build.config;
  const int value_heads = config.size("linear_num_value_heads", kMaxHeads);
  return {.hidden_size = build.hidden_size,
          .key_heads = build.divisor("linear_num_key_heads", value_heads),
          .value_heads = value_heads,
          .key_size = config.size("linear_key_head_dim", kMaxHeadSize),
          .value_size = config.size("linear_value_head_dim", kMaxHeadSize),
          .taps = config.size("linear_conv_kernel_dim", kMaxTaps),
          .heads_cycle = config.flag_or("linear_value_heads_cycle", false),
          .epsilon = build.norms.epsilon};
}

// `fraction` of a head turns, unless the config says.
inline Attention::Settings read_qwen_attention(Blueprint& build, double fraction = 0.25) {
  build.config.size("head_dim", kMaxHeadSize);  // it cannot be derived
  Attention::Settings attention = build.rotary_attention({.layer_type = kFullAttention, .fraction = fraction});
  attention.gate = Attention::Gate::kEachValue;
  attention.head_norms = build.norms;
  return attention;
}

// Experts for the layers that the config gives them, and an MLP for the others.
inline Branch make_qwen_mlp(const Blueprint& build, const InputNorm& norm, bool has_experts, bool has_shared_expert) {
  const Config& config = build.config;
  if (!has_experts || std::ranges::count(config.ids("mlp_only_layers"), build.layer_index()) > 0 ||
      (build.layer_index() + 1) % config.size_or("decoder_sparse_step", 1) != 0) {
    return build.make<Mlp>(norm, "mlp", build.mlp());
  }
  // Saving a config may rename the key.
  const std::string_view count_key = build.either({"num_local_experts", "num_experts"});
  Experts::Settings experts{build.hidden_size, build.router(count_key), build.mlp("moe_intermediate_size")};
  if (has_shared_expert) experts.shared = build.mlp("shared_expert_intermediate_size");
  experts.is_shared_gated = has_shared_expert;
  return build.make<Experts>(norm, "mlp", experts);
}

// Qwen3's, and Qwen3-Next's.
inline PublishedSampling qwen3_sampling() {
  return {{.temperature = 0.7F, .top_k = 20, .top_p = 0.8F}, {{.temperature = 0.6F, .top_k = 20, .top_p = 0.95F}}};
}

}  // namespace braid
