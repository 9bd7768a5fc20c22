// Qwen3-Next and Qwen3.5 to 3.8: each layer has Gated DeltaNet or gated attention, and then an MLP or experts.
#include "models/qwen_parts.h"

namespace braid::families::qwen3_5 {
namespace {

Branch make_mlp(const Blueprint& build) {
  const std::string& type = build.model.type;
  return make_qwen_mlp(build, build.norm("post_attention_layernorm"),
                       type == "qwen3_next" ? build.config.count("num_experts") > 0 : type.starts_with("qwen3_5_moe"),
                       true);
}

void add_layers(Blueprint& build) {
  build.require_silu("hidden_act");
  for (const std::string& type : read_qwen_layer_types(build)) {
    build.start_layer(type);
    const RmsNorm norm = build.norm("input_layernorm");
    build.add(type == kFullAttention ? build.make<Attention>(norm, "self_attn", read_qwen_attention(build))
                                     : build.make<GatedDelta>(norm, "linear_attn", read_qwen_delta(build)));
    build.add(make_mlp(build));
  }
}

DraftHead make_draft_head(Blueprint& build) {
  build.start_draft_layer();
  Attention::Settings attention = read_qwen_attention(build);
  attention.shape.skips_first_token = true;
  return {{{build.hidden_size, 1, 0, build.norms}},
          std::make_unique<Attention>(build.norm("input_layernorm"), build.in_layer("self_attn"), attention),
          make_mlp(build).sublayer};
}

std::optional<PublishedSampling> sampling(const Model& model) {
  constexpr int kHiddenSizeOf2B = 2048;
  if (model.type == "qwen3_next") return qwen3_sampling();
  const SamplingOptions thinking{.temperature = 1, .top_k = 20, .top_p = 0.95F, .presence_penalty = 1.5F};
  if (!model.type.starts_with("qwen3_5_moe") && model.hidden_size() <= kHiddenSizeOf2B)
    return PublishedSampling{{.temperature = 1, .top_k = 20, .top_p = 1, .presence_penalty = 2}, thinking};
  return PublishedSampling{{.temperature = 0.7F, .top_k = 20, .top_p = 0.8F, .presence_penalty = 1.5F}, thinking};
}

}  // namespace

Family family() {
  return {.model_types = {"qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text", "qwen3_5_text", "qwen3_next"},
          .add_layers = add_layers,
          .norm_form = Vector::Form::kPlusOne,
          .make_draft_head = make_draft_head,
          .published_sampling = sampling};
}

}  // namespace braid::families::qwen3_5
