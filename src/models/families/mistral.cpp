// Mistral: Llama, perhaps with one window in all layers.
#include "models/family.h"

namespace braid::families::mistral {

Family family() {
  const auto add_layers = [](Blueprint& build) {
    const std::string_view type = build.attention_type();
    for (int index = 0; index < build.layer_count(); ++index) {
      build.start_layer(type);
      build.add(build.make<Attention>(build.norm("input_layernorm"), "self_attn", build.rotary_attention({type})));
      build.add_mlp(build.mlp());
    }
  };
  return {{"mistral"}, add_layers, R"({"max_position_embeddings": 131072})"};
}

}  // namespace braid::families::mistral
