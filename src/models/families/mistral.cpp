// Mistral: Llama, perhaps with a window in all layers or in some.
#include "models/family.h"

namespace braid::families::mistral {

Family family() {
  const auto add_layers = [](Blueprint& build) {
    const auto type_of = [&](int /*index*/) { return build.attention_type(); };
    for (const std::string& type : build.layer_types({kFullAttention, kSlidingAttention}, type_of)) {
      build.start_layer(type);
      build.add(build.make<Attention>(build.norm("input_layernorm"), "self_attn", build.rotary_attention({type})));
      build.add_mlp(build.mlp());
    }
  };
  return {{"mistral"}, add_layers, R"({"max_position_embeddings": 131072, "sliding_window": 4096})"};
}

}  // namespace braid::families::mistral
