// OLMo Hybrid: Gated DeltaNet with norms before its sublayers, or attention with norms after them.
#include "base/json.h"
#include "models/qwen_parts.h"

namespace braid::families::olmo_hybrid {
namespace {

GatedDelta::Settings read_delta(const Blueprint& build) {
  GatedDelta::Settings delta = read_qwen_delta(build);
  delta.epsilon = 1e-5F;
  delta.strength_gain = build.config.flag_or("linear_allow_neg_eigval", true) ? 2 : 1;
  delta.is_joined = false;
  return delta;
}

// A theta of null turns RoPE off. One that is left out does not.
Attention::Settings read_attention(Blueprint& build) {
  const std::optional<Config> section = build.config.section("rope_parameters");
  const Config& holder = section && section->whole().contains("rope_theta") ? *section : build.config;
  const bool turns = holder.has("rope_theta") || !holder.whole().contains("rope_theta");
  Attention::Settings attention = turns ? build.rotary_attention() : build.attention();
  attention.head_norms = build.norms;
  attention.norms_span_heads = true;
  return attention;
}

void add_layers(Blueprint& build) {
  build.require_silu("hidden_act");
  build.model.renamings = {{"attention_layer_norm", "input_layernorm"},
                           {"feedforward_layer_norm", "post_attention_layernorm"}};
  const int interval = std::min(4, build.layer_count());
  const auto type_of = [&](int index) { return (index + 1) % interval == 0 ? kFullAttention : kLinearAttention; };
  for (const std::string& type : build.layer_types({kFullAttention, kLinearAttention}, type_of)) {
    build.start_layer(type);
    if (type == kLinearAttention) {
      build.add(build.make<GatedDelta>(build.norm("input_layernorm"), "linear_attn", read_delta(build)));
      build.add_mlp(build.mlp());
    } else {
      build.add_normalized(build.make<Attention>(std::nullopt, "self_attn", read_attention(build)),
                           "post_attention_layernorm");
      build.add_normalized(build.make<Mlp>(std::nullopt, "mlp", build.mlp()), "post_feedforward_layernorm");
    }
  }
}

}  // namespace

Family family() {
  return {.model_types = {"olmo_hybrid"},
          .add_layers = add_layers,
          .defaults = R"({"max_position_embeddings": 65536, "linear_conv_kernel_dim": 4})"};
}

}  // namespace braid::families::olmo_hybrid
