// Phi-3 and Phi-4: Mistral, with joined projections and a part of each head that turns. The long ones have longrope.
#include "models/family.h"

namespace braid::families::phi3 {

Family family() {
  const auto add_layers = [](Blueprint& build) {
    const Rope::Source rope{.layer_type = build.attention_type(), .fraction = 1, .yarn_is_longrope = true};
    for (int index = 0; index < build.layer_count(); ++index) {
      build.start_layer(rope.layer_type);
      build.add(build.make<Attention>(build.norm("input_layernorm"), "self_attn", build.rotary_attention(rope)));
      build.add_mlp(build.mlp());
    }
  };
  return {{"phi3"}, add_layers, R"({"rms_norm_eps": 1e-5, "max_position_embeddings": 4096})"};
}

}  // namespace braid::families::phi3
