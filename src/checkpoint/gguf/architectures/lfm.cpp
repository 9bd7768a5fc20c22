// LFM2 and LFM3. A layer without key heads has the short convolution.
#include "checkpoint/gguf/architecture.h"

namespace braid::gguf::lfm {
namespace {

void add_settings(Header& header, Json& config) {
  const double epsilon = config["rms_norm_eps"].get<double>();
  config["norm_eps"] = epsilon;
  config["conv_L_cache"] = header.size("shortconv.l_cache");
  config["block_auto_adjust_ff_dim"] = false;
  config["use_sandwich_norm"] = header.has_part("post_ffw_norm.weight");
  config["use_attention_gate"] = header.has_part("attn_gate.weight");
  config["use_expert_bias"] = header.has_part("exp_probs_b.bias");
  config["conv_bias"] = header.has_part("shortconv.conv.bias");
  config["num_dense_layers"] = header.count("leading_dense_block_count");
  header.copy({{"expert_weights_scale", "routed_scaling_factor"}}, config);
  const bool is_third = header.architecture == "lfm3";
  list_layer_types(header, config, [&](int layer) {
    if (!header.is_set_for("attention.head_count_kv", layer)) return "conv";
    const bool slides =
        header.is_set_for(is_third ? "attention.sliding_window_pattern" : "attention.sliding_window", layer);
    return slides ? "sliding_attention" : "full_attention";
  });
  if (!is_third) return;
  const Json sliding{{"rope_theta", header.positive("rope.freq_base_swa")}};
  config["rope_parameters"] = Json{{"full_attention", config["rope_parameters"]}, {"sliding_attention", sliding}};
}

void place_second(Layout& layout) {
  layout.place_ends({{"token_embd_norm.weight", "norm.weight"}});
  layout.place({{"shortconv.in_proj", "conv.in_proj"},
                {"shortconv.conv", "conv.conv", Form::kTaps},
                {"shortconv.out_proj", "conv.out_proj"}});
}

void place_third(Layout& layout) {
  place_second(layout);
  layout.place({{"attn_gate", "self_attn.g_proj"},
                {"post_attention_norm", "post_operator_norm"},
                {"post_ffw_norm", "post_ffn_norm"}});
}

}  // namespace

std::vector<Architecture> architectures() {
  return {{"lfm2", "lfm2", add_settings, place_second, Gating::kSigmoid},
          {"lfm2moe", "lfm2_moe", add_settings, place_second, Gating::kSigmoid},
          {"lfm3", "lfm3", add_settings, place_third, Gating::kSigmoid}};
}

}  // namespace braid::gguf::lfm
