// Qwen3: attention with normalised heads, and then an MLP or experts.
#include "models/qwen_parts.h"

namespace braid::families::qwen3 {
namespace {

void add_layers(Blueprint& build) {
  const Config& config = build.config;
  const bool has_experts = build.model.type == "qwen3_moe";
  const bool slides = config.flag_or("use_sliding_window", false) && config.has("sliding_window");
  const auto type_of = [&](int index) {
    return slides && (has_experts || index >= config.count("max_window_layers")) ? kSlidingAttention : kFullAttention;
  };
  for (const std::string& type : build.layer_types({kFullAttention, kSlidingAttention}, type_of)) {
    build.start_layer(type);
    Attention::Settings attention = build.rotary_attention({.layer_type = type});
    if (!has_experts) config.size("head_dim");  // it cannot be derived
    attention.head_norms = build.norms;
    build.add(build.make<Attention>(build.norm("input_layernorm"), "self_attn", attention));
    build.add(make_qwen_mlp(build, build.norm("post_attention_layernorm"), has_experts, false));
  }
}

std::optional<PublishedSampling> sampling(const Model& /*model*/) { return qwen3_sampling(); }

}  // namespace

Family family() {
  return {.model_types = {"qwen3", "qwen3_moe"},
          .add_layers = add_layers,
          .defaults = R"({"max_window_layers": 28, "norm_topk_prob": false})",
          .published_sampling = sampling};
}

}  // namespace braid::families::qwen3
