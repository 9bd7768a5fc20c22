// Kimi Linear and Ling 3. A layer without key heads has the delta rule, and the others latent attention.
#include <algorithm>

#include "checkpoint/gguf/architecture.h"

namespace braid::gguf::kimi {
namespace {

void add_both(Header& header, Json& config) {
  list_layer_types(header, config, [&](int layer) {
    return header.is_set_for("attention.head_count_kv", layer) ? "full_attention" : "linear_attention";
  });
  const int heads = config["num_attention_heads"].get<int>(), position_size = header.size("rope.dimension_count");
  const Tensor* strengths = header.find_in_any_layer("ssm_beta.weight");
  config["linear_num_heads"] = strengths == nullptr ? heads : strengths->shape[0];
  config["linear_head_dim"] = header.size("kda.head_dim");
  config["linear_conv_kernel_dim"] = header.size("ssm.conv_kernel");

  config["num_key_value_heads"] = heads;  // the file counts the one latent
  config["kv_lora_rank"] = header.size("attention.kv_lora_rank");
  config["qk_rope_head_dim"] = position_size;
  config["qk_nope_head_dim"] = header.size("attention.key_length_mla") - position_size;
  config["v_head_dim"] = header.size("attention.value_length_mla");
  if (header.has_part("attn_q_a.weight")) config["q_lora_rank"] = header.size("attention.q_lora_rank");

  const int groups = std::max(header.count("expert_group_count"), 1);
  config["n_group"] = groups;
  config["topk_group"] = groups > 1 ? header.size_or("expert_group_used_count", groups) : 1;
  config["n_shared_experts"] =
      header.inputs_of("ffn_down_shexp.weight") / std::max<std::int64_t>(header.inputs_of("ffn_down_exps.weight"), 1);
  config["first_k_dense_replace"] = header.count("leading_dense_block_count");
  config["routed_scaling_factor"] = header.positive_or("expert_weights_scale", 1);
}

void place_both(Layout& layout) {
  layout.place({{"ssm_conv1d_q", "self_attn.q_conv1d", Form::kTaps},
                {"ssm_conv1d_k", "self_attn.k_conv1d", Form::kTaps},
                {"ssm_conv1d_v", "self_attn.v_conv1d", Form::kTaps},
                {"ssm_beta", "self_attn.b_proj"},
                {"ssm_a", "self_attn.A_log", Form::kBare},
                {"ssm_dt", "self_attn.dt_bias", Form::kBare},
                {"ssm_norm", "self_attn.o_norm"},
                {"attn_q_a", "self_attn.q_a_proj"},
                {"attn_q_a_norm", "self_attn.q_a_layernorm"},
                {"attn_q_b", "self_attn.q_b_proj"},
                {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
                {"attn_kv_a_norm", "self_attn.kv_a_layernorm"},
                {"attn_kv_b", "self_attn.kv_b_proj"},
                {"attn_k_b", "self_attn.k_b_proj"},
                {"attn_v_b", "self_attn.v_b_proj"}});
  layout.place_shared_expert("mlp.shared_experts");
  layout.cut("attn_qkv", {{"attn_q", "attn_k", "attn_v"}});
}

void place_kimi(Layout& layout) {
  place_both(layout);
  layout.place({{"ssm_f_a", "self_attn.f_a_proj"},
                {"ssm_f_b", "self_attn.f_b_proj"},
                {"ssm_g_a", "self_attn.g_a_proj"},
                {"ssm_g_b", "self_attn.g_b_proj"}});
}

void add_ling(Header& header, Json& config) {
  add_both(header, config);
  config["head_dim"] = header.size("kda.head_dim");
  config["kda_safe_gate"] = header.flag_or("kda.safe_gate", true);
  config["norm_topk_prob"] = header.flag_or("expert_weights_norm", false);
  header.copy({{"kda.gate_lower_bound", "kda_lower_bound"}}, config);
  for (const auto& [theirs, ours] : {std::pair{"swiglu_clamp_exp", "expert_swiglu_limit_list"},
                                     {"swiglu_clamp_shexp", "share_expert_swiglu_limit_list"}}) {
    for (int layer = 0; header.has(theirs) && layer < header.layer_count(); ++layer)
      config[ours].push_back(header.for_layer(theirs, layer));
  }
}

void place_ling(Layout& layout) {
  place_both(layout);
  layout.place({{"ssm_f_a", "self_attn.f_proj"}, {"ssm_g_a", "self_attn.g_proj"}, {"attn_gate", "self_attn.g_proj"}});
}

}  // namespace

std::vector<Architecture> architectures() {
  return {{"kimi-linear", "kimi_linear", add_both, place_kimi, Gating::kSigmoid},
          {"bailingmoe3", "bailing_hybrid", add_ling, place_ling, Gating::kSigmoid}};
}

}  // namespace braid::gguf::kimi
