#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "checkpoint/gguf/translate.h"

namespace braid::gguf {
namespace {

const std::map<std::string_view, std::string_view>& layer_names() {
  static const std::map<std::string_view, std::string_view> kNames{
      {"attn_norm", "input_layernorm"},
      {"ffn_norm", "post_attention_layernorm"},
      {"post_attention_norm", "post_attention_layernorm"},
      {"attn_q", "self_attn.q_proj"},
      {"attn_k", "self_attn.k_proj"},
      {"attn_v", "self_attn.v_proj"},
      {"attn_output", "self_attn.o_proj"},
      {"attn_q_norm", "self_attn.q_norm"},
      {"attn_k_norm", "self_attn.k_norm"},
      {"attn_qkv", "linear_attn.in_proj_qkv"},
      {"attn_gate", "linear_attn.in_proj_z"},
      {"ssm_beta", "linear_attn.in_proj_b"},
      {"ssm_alpha", "linear_attn.in_proj_a"},
      {"ssm_conv1d", "linear_attn.conv1d"},
      {"ssm_a", "linear_attn.A_log"},
      {"ssm_norm", "linear_attn.norm"},
      {"ssm_out", "linear_attn.out_proj"},
      {"ffn_gate", "mlp.gate_proj"},
      {"ffn_up", "mlp.up_proj"},
      {"ffn_down", "mlp.down_proj"},
      {"ffn_gate_inp", "mlp.gate"},
      {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
      {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
      {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
      {"ffn_down_shexp", "mlp.shared_expert.down_proj"},
  };
  return kNames;
}

class Translator {
 public:
  Translator(const Config& config, const std::string& source)
      : config_(config),
        is_llama_(config.text("model_type") == "llama"),
        layers_(config.size("num_hidden_layers", kMaxLayers)),
        layer_types_(is_llama_ ? std::vector<std::string>(layers_) : config.texts("layer_types")),
        checkpoint_{.source = source, .has_final_vectors = true} {}

  void add(const Tensor& tensor) {
    const std::string_view name = tensor.name;
    if (name == "token_embd.weight") checkpoint_.add(kEmbeddingName, tensor);
    if (name == "output.weight") checkpoint_.add(kHeadName, tensor);
    if (name == "output_norm.weight") checkpoint_.add("norm.weight", tensor);
    if (!name.starts_with("blk.")) return;
    const auto [rest, error] = std::from_chars(name.begin() + 4, name.end(), layer_);
    if (error != std::errc() || *rest != '.' || layer_ < 0 || layer_ >= layers_) return;  // such as the draft head
    const std::string_view part(rest + 1, name.end());
    suffix_ = part.substr(std::min(part.find('.'), part.size()));
    add_part(part.substr(0, part.find('.')), tensor);
  }

  Checkpoint take() { return std::move(checkpoint_); }

 private:
  std::int64_t size(std::string_view key) const { return config_.size(key); }

  // The last of `names` gets the rows that are left.
  void split(const Tensor& joined, std::initializer_list<std::string_view> names,
             std::initializer_list<std::int64_t> rows) {
    std::int64_t first = 0;
    const std::string_view* name = names.begin();
    for (const std::int64_t count : rows) add_part(*name++, joined.rows(std::exchange(first, first + count), count));
    add_part(*name, joined.rows(first, joined.shape[0] - first));
  }

  void add_part(std::string_view part, Tensor tensor) {
    const std::string layer = fmt::format("layers.{}.", layer_);
    const std::int64_t head_size = size("head_dim");
    if (part == "attn_qkv" && layer_types_[layer_] != "linear_attention") {
      const std::int64_t queries = size("num_attention_heads") * head_size * (is_llama_ ? 1 : 2);
      return split(tensor, {"attn_q", "attn_k", "attn_v"}, {queries, size("num_key_value_heads") * head_size});
    }
    if (part == "attn_qkv_gate" && layer_types_[layer_] == "linear_attention") {
      const std::int64_t keys = size("linear_num_key_heads") * size("linear_key_head_dim");
      return split(tensor, {"attn_qkv", "attn_gate"},
                   {2 * keys + size("linear_num_value_heads") * size("linear_value_head_dim")});
    }
    if (part == "ssm_beta_alpha") return split(tensor, {"ssm_beta", "ssm_alpha"}, {tensor.shape[0] / 2});
    if (part == "ssm_dt" && suffix_ == ".bias")
      return checkpoint_.add(layer + "linear_attn.dt_bias", std::move(tensor));
    if (part.ends_with("_exps") && suffix_ == ".weight") {
      std::vector<std::string_view> parts;
      for (const std::string_view name : {"gate_proj", "up_proj", "down_proj"}) {
        if (part.find(name.substr(0, name.find('_'))) != std::string_view::npos) parts.push_back(name);
      }
      if (!parts.empty()) return checkpoint_.add_experts(layer + "mlp.experts", tensor, parts);
    }

    // GGUF drops axes of length 1.
    if (part == "ssm_conv1d" && tensor.shape.size() <= 2 && tensor.type != nullptr && !tensor.type->is_quantized()) {
      tensor.shape = {tensor.shape[0], 1, tensor.shape.size() == 2 ? tensor.shape[1] : 1};
    }
    if (part == "ffn_gate_inp_shexp" && tensor.shape.size() == 1) tensor.shape.insert(tensor.shape.begin(), 1);
    if (is_llama_ && (part == "attn_q" || part == "attn_k")) {
      if (head_size % 2 != 0 || (tensor.shape.size() == 1 && tensor.type != nullptr && tensor.type->is_quantized()))
        tensor.refuse("cannot be cut into pairs");
      tensor.alternating_head_size = static_cast<int>(head_size);
    }
    const auto known = layer_names().find(part);
    checkpoint_.add(fmt::format("{}{}{}", layer, known != layer_names().end() ? known->second : part, suffix_),
                    std::move(tensor));
  }

  const Config& config_;
  bool is_llama_;
  int layers_;
  std::vector<std::string> layer_types_;
  Checkpoint checkpoint_;
  // Of the tensor at hand.
  int layer_ = 0;
  std::string_view suffix_;
};

}  // namespace

Checkpoint translate_tensors(const Config& config, const std::vector<Tensor>& tensors, const std::string& source) {
  Translator translator(config, source);
  for (const Tensor& tensor : tensors) translator.add(tensor);
  return translator.take();
}

}  // namespace braid::gguf
