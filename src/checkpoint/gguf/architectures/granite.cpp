// Granite, with or without Mamba-2 and experts.
#include "checkpoint/gguf/architecture.h"

namespace braid::gguf::granite {
namespace {

void add_settings(Header& header, Json& config) {
  header.copy({{"attention.scale", "attention_multiplier"},
               {"embedding_scale", "embedding_multiplier"},
               {"residual_scale", "residual_multiplier"},
               {"logit_scale", "logits_scaling"}},
              config);
  const int experts = config["num_experts"].get<int>();
  config["num_local_experts"] = experts;
  config["shared_intermediate_size"] = header.inputs_of(experts > 0 ? "ffn_down_shexp.weight" : "ffn_down.weight");
  if (experts > 0) config["intermediate_size"] = header.inputs_of("ffn_down_exps.weight");
  config["position_embedding_type"] = header.flag_or("rope.scaling.finetuned", true) ? "rope" : "nope";
  const bool is_hybrid = header.architecture == "granitehybrid";
  list_layer_types(header, config, [&](int layer) {
    return is_hybrid && !header.is_set_for("attention.head_count_kv", layer) ? "linear_attention" : "full_attention";
  });
  if (!is_hybrid) return;
  add_mamba_settings(header, config);
  config["mamba_expand"] = header.size("ssm.inner_size") / header.size("embedding_length");
}

void add_places(Layout& layout) {
  layout.place(
      {{"attn_q", "self_attn.q_proj", Form::kAlternating}, {"attn_k", "self_attn.k_proj", Form::kAlternating}});
  layout.place_mamba("mamba");
}

}  // namespace

std::vector<Architecture> architectures() {
  return {{"granite", "granitemoehybrid", add_settings, add_places},
          {"granitehybrid", "granitemoehybrid", add_settings, add_places},
          {"granitemoe", "granitemoehybrid", add_settings, add_places}};
}

}  // namespace braid::gguf::granite
