// Qwen2 and 2.5: Llama, with biases on queries, keys and values. The later layers may have a window.
#include "models/family.h"

namespace braid::families::qwen2 {

Family family() {
  const auto add_layers = [](Blueprint& build) {
    const Config& config = build.config;
    const bool slides = config.flag_or("use_sliding_window", false) && config.has("sliding_window");
    const auto type_of = [&](int index) {
      return slides && index >= config.count("max_window_layers") ? kSlidingAttention : kFullAttention;
    };
    for (const std::string& type : build.layer_types({kFullAttention, kSlidingAttention}, type_of)) {
      build.start_layer(type);
      Attention::Settings attention = build.rotary_attention({type});
      attention.has_bias = true;
      attention.has_output_bias = false;
      build.add(build.make<Attention>(build.norm("input_layernorm"), "self_attn", attention));
      build.add_mlp(build.mlp());
    }
  };
  return {{"qwen2"}, add_layers, R"({"max_window_layers": 28})"};
}

}  // namespace braid::families::qwen2
