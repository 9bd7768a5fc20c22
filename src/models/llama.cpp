// Llama: attention and an MLP in every layer.
#include "layers/attention.h"
#include "layers/mlp.h"
#include "models/family.h"

namespace braid {

void add_llama_layers(const FamilySettings& settings, Model& model) {
  const Config& config = settings.config;
  const int heads = config.size("num_attention_heads", kMaxHeads);
  const int head_size = config.size_or("head_dim", settings.hidden_size / heads);
  if (head_size < 2 || head_size > kMaxHeadSize) {
    config.refuse(config.has("head_dim") ? "head_dim" : "num_attention_heads",
                  fmt::format("gives heads of size {}", head_size));
  }
  const int kv_heads = config.has("num_key_value_heads") ? settings.shared_heads("num_key_value_heads", heads) : heads;
  const Attention::Settings attention{.hidden_size = settings.hidden_size,
                                      .shape = {heads, kv_heads, head_size, settings.cache_type},
                                      .has_bias = config.flag_or("attention_bias", false)};
  const Mlp::Settings mlp{settings.hidden_size, config.size("intermediate_size"), config.flag_or("mlp_bias", false)};

  model.rope = Rope(config, head_size, 1);
  for (int index = 0; index < settings.layer_count; ++index) {
    auto& sublayers = model.layers.emplace_back(Layer{"full_attention"}).sublayers;
    sublayers.push_back(std::make_unique<Attention>(settings.norm(index, "input_layernorm"),
                                                    FamilySettings::name(index, "self_attn"), attention));
    sublayers.push_back(std::make_unique<Mlp>(settings.norm(index, "post_attention_layernorm"),
                                              FamilySettings::name(index, "mlp"), mlp));
  }
}

}  // namespace braid
