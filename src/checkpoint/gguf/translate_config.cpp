#include <algorithm>

#include "base/error.h"
#include "checkpoint/gguf/translate.h"

namespace braid::gguf {
namespace {

const Tensor* find_tensor(const std::vector<Tensor>& tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &Tensor::name);
  return found == tensors.end() ? nullptr : &*found;
}

class Translator {
 public:
  Translator(const Config& metadata, const std::vector<Tensor>& tensors)
      : metadata_(metadata), tensors_(tensors), architecture_(metadata.text("general.architecture")) {}

  Json translate(const std::string& source) {
    const bool has_experts = architecture_ == "qwen35moe", is_llama = architecture_ == "llama";
    if (!has_experts && !is_llama && architecture_ != "qwen35") {
      metadata_.refuse("general.architecture",
                       fmt::format("must be one of llama, qwen35, qwen35moe, found \"{}\"{}", printable(architecture_),
                                   architecture_ == "clip" ? "; this file is a model's vision part" : ""));
    }
    const Tensor* embedding = find_tensor(tensors_, "token_embd.weight");
    if (embedding == nullptr) fail(ErrorKind::kBadCheckpoint, "{}: tensor 'token_embd.weight' is missing", source);
    const auto has_tensor = [&](std::string_view end) {
      return std::ranges::any_of(tensors_, [&](const Tensor& tensor) { return tensor.name.ends_with(end); });
    };

    const int hidden = size("embedding_length"), heads = size("attention.head_count");
    const int head_size = metadata_.size_or(key("attention.key_length"), hidden / heads);
    const std::vector<int> draft_layers = metadata_.ids(key("nextn_predict_layers"));
    config_ = {{"model_type", is_llama      ? "llama"
                              : has_experts ? "qwen3_5_moe_text"
                                            : "qwen3_5_text"},
               {"vocab_size", embedding->shape[0]},
               {"hidden_size", hidden},
               {"num_hidden_layers", size("block_count") - (draft_layers.empty() ? 0 : draft_layers[0])},
               {"max_position_embeddings", metadata_.size(key("context_length"), 1 << 30)},
               {"num_attention_heads", heads},
               {"num_key_value_heads", metadata_.size_or(key("attention.head_count_kv"), heads)},
               {"head_dim", head_size},
               {"rms_norm_eps", metadata_.positive(key("attention.layer_norm_rms_epsilon"))},
               {"tie_word_embeddings", find_tensor(tensors_, "output.weight") == nullptr},
               {"attention_bias", has_tensor(".attn_output.bias")},
               {"mlp_bias", has_tensor(".ffn_down.bias")},
               {"rope_parameters", rope(head_size)}};
    if (!has_experts) config_["intermediate_size"] = size("feed_forward_length");
    if (has_experts) add_experts();
    if (!is_llama) add_recurrent_layers();
    return std::move(config_);
  }

 private:
  std::string key(std::string_view name) const { return fmt::format("{}.{}", architecture_, name); }
  int size(std::string_view name) const { return metadata_.size(key(name)); }

  Json rope(int head_size) const {
    // The half keeps the count whole when it is multiplied out and rounded down.
    const double dimensions = metadata_.size_or(key("rope.dimension_count"), head_size) + 0.5;
    Json settings{{"rope_theta", metadata_.positive_or(key("rope.freq_base"), 10000)},
                  {"partial_rotary_factor", dimensions / head_size}};
    if (const std::string type = metadata_.text_or(key("rope.scaling.type"), "none"); type != "none")
      settings["rope_type"] = type;
    for (const auto& [theirs, ours] : {std::pair{"factor", "factor"},
                                       {"original_context_length", "original_max_position_embeddings"},
                                       {"yarn_attn_factor", "attention_factor"},
                                       {"yarn_beta_fast", "beta_fast"},
                                       {"yarn_beta_slow", "beta_slow"}}) {
      if (const std::string name = key("rope.scaling.") + theirs; metadata_.has(name))
        settings[ours] = metadata_.positive(name);
    }
    if (const Tensor* divisors = find_tensor(tensors_, "rope_freqs.weight")) {
      if (divisors->type == nullptr || divisors->shape != Shape{static_cast<int>(dimensions) / 2})
        divisors->refuse("must hold a float for each pair that RoPE turns");
      std::vector<std::byte> stored;
      std::vector<float> values;
      divisors->read_floats(0, divisors->shape[0], stored, values);
      settings["frequency_divisors"] = values;
    }
    return settings;
  }

  void add_experts() {
    config_["num_experts"] = size("expert_count");
    config_["num_experts_per_tok"] = size("expert_used_count");
    config_["moe_intermediate_size"] = size("expert_feed_forward_length");
    config_["shared_expert_intermediate_size"] = size("expert_shared_feed_forward_length");
  }

  void add_recurrent_layers() {
    config_["linear_conv_kernel_dim"] = size("ssm.conv_kernel");
    config_["linear_key_head_dim"] = size("ssm.state_size");
    config_["linear_num_key_heads"] = size("ssm.group_count");
    config_["linear_num_value_heads"] = size("ssm.time_step_rank");
    config_["linear_value_head_dim"] = size("ssm.inner_size") / size("ssm.time_step_rank");
    config_["linear_value_heads_cycle"] = true;
    const int interval = metadata_.size_or(key("full_attention_interval"), 4), layers = config_["num_hidden_layers"];
    const Json* listed = metadata_.raw(key("attention.recurrent_layers"));
    if (listed != nullptr && (!listed->is_array() || std::ssize(*listed) < layers)) {
      metadata_.refuse(key("attention.recurrent_layers"), fmt::format("must list {} layers", layers));
    }
    for (int index = 0; index < std::min(layers, kMaxLayers); ++index) {
      const bool is_recurrent =
          listed != nullptr ? (*listed)[index] == true || (*listed)[index] == 1 : (index + 1) % interval != 0;
      config_["layer_types"].push_back(is_recurrent ? "linear_attention" : "full_attention");
    }
  }

  const Config& metadata_;
  const std::vector<Tensor>& tensors_;
  std::string architecture_;
  Json config_;
};

}  // namespace

Config translate_config(const Config& metadata, const std::vector<Tensor>& tensors, const std::string& source) {
  return {Translator(metadata, tensors).translate(source), source + ", as a config"};
}

}  // namespace braid::gguf
