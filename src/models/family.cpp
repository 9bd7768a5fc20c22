#include "models/family.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/json.h"

namespace braid {

Blueprint::Blueprint(const Config& text_config, NormStyle norm_style, ElementType element_type, Model& unfinished)
    : config(text_config),
      hidden_size(unfinished.hidden_size()),
      norms(norm_style),
      cache_type(element_type),
      model(unfinished) {}

std::vector<std::string> Blueprint::layer_types(std::initializer_list<std::string_view> known,
                                                const std::function<std::string_view(int)>& type_of) const {
  const int count = layer_count();
  std::vector<std::string> types;
  const char* const key = config.has("layer_types") ? "layer_types" : "layers_block_type";
  if (config.has(key)) types = listed_types(key, known);
  for (int index = 0; !config.has(key) && index < count; ++index) types.emplace_back(type_of(index));
  if (std::ssize(types) != count)
    config.refuse(key, fmt::format("has {} entries, but 'num_hidden_layers' is {}", types.size(), count));
  return types;
}

std::vector<std::string> Blueprint::listed_types(std::string_view key,
                                                 std::initializer_list<std::string_view> known) const {
  std::vector<std::string> types = config.texts(key);
  for (std::string& type : types) {
    const std::string given = type;
    if (type == "mamba") type = kLinearAttention;
    if (type == "attention" || ((type == "indexed_attention" || type == "qwen_sparse_attention") && model.mixer))
      type = kFullAttention;
    if (std::ranges::count(known, type) == 0)
      config.refuse(key, fmt::format("may hold {}, found \"{}\"", fmt::join(known, " and "), printable(given)));
  }
  return types;
}

int Blueprint::divisor(std::string_view key, int served) const {
  const int count = config.size(key, kMaxHeads);
  if (served % count != 0) config.refuse(key, fmt::format("must divide {}, found {}", served, count));
  return count;
}

Activation Blueprint::activation(std::string_view key) const {
  const std::string name = config.text_or(key, "silu");
  if (name == "silu" || name == "swish") return Activation::kSilu;
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return Activation::kGeluTanh;
  if (name == "relu2") return Activation::kSquaredRelu;
  config.refuse(key, fmt::format("must be silu, gelu_pytorch_tanh or relu2, found \"{}\"", printable(name)));
}

void Blueprint::require_usual(std::string_view key, std::string_view value) const {
  if (config.has(key) && *config.raw(key) != parse_json(value)) config.refuse(key, fmt::format("must be {}", value));
}

void Blueprint::require_silu(std::string_view key) const {
  if (const std::string name = config.text_or(key, "silu"); name != "silu" && name != "swish")
    config.refuse(key, fmt::format("must be silu, found \"{}\"", printable(name)));
}

std::string_view Blueprint::either(std::initializer_list<std::string_view> keys) const {
  return *std::find_if(keys.begin(), keys.end() - 1, [&](std::string_view key) { return config.has(key); });
}

std::string_view Blueprint::attention_type() const {
  const int window = config.size_or("sliding_window", kMaxPositions, kMaxPositions);
  return window < model.max_positions ? kSlidingAttention : kFullAttention;
}

Attention::Settings Blueprint::attention(std::string_view type) const {
  const int heads = config.size("num_attention_heads", kMaxHeads);
  const int head_size = config.size_or("head_dim", hidden_size / heads, kMaxHeadSize);
  if (head_size < 2 || head_size > kMaxHeadSize)
    config.refuse(config.has("head_dim") ? "head_dim" : "num_attention_heads",
                  fmt::format("gives heads of size {}", head_size));
  return {.hidden_size = hidden_size,
          .shape = {heads, config.has("num_key_value_heads") ? divisor("num_key_value_heads", heads) : heads, head_size,
                    cache_type, type == kSlidingAttention ? config.size("sliding_window") : 0},
          .has_bias = config.flag_or("attention_bias", false)};
}

int Blueprint::add_rope(int head_size, const Rope::Source& source) {
  Rope rope(config, head_size, source);
  model.max_positions =
      static_cast<int>(std::clamp<double>(rope.stretched_context(), model.max_positions, kMaxPositions));
  if (!model.ropes.empty() && rope.short_context() != model.short_context_tokens())
    config.refuse("rope_parameters", "must give all layers the same longrope, or none");
  const auto index = static_cast<int>(std::ranges::find(model.ropes, rope) - model.ropes.begin());
  if (index == std::ssize(model.ropes)) model.ropes.push_back(std::move(rope));
  return index;
}

Attention::Settings Blueprint::rotary_attention(Rope::Source source) {
  Attention::Settings settings = attention(source.layer_type);
  settings.rope = add_rope(settings.shape.head_size, source);
  return settings;
}

Mamba::Settings Blueprint::mamba(int inner_size) const {
  require_silu("hidden_act");
  const int heads = divisor("mamba_n_heads", inner_size);
  if (inner_size / heads > kMaxHeadSize)
    config.refuse("mamba_n_heads", fmt::format("gives heads of size {}", inner_size / heads));
  return {.hidden_size = hidden_size,
          .heads = heads,
          .head_size = inner_size / heads,
          .groups = divisor("mamba_n_groups", heads),
          .state_size = config.size("mamba_d_state", kMaxHeadSize),
          .taps = config.size("mamba_d_conv", kMaxTaps),
          .has_conv_bias = config.flag_or("mamba_conv_bias", true),
          .has_input_bias = config.flag_or("mamba_proj_bias", false),
          .interval_range = config.range("time_step_limit")};
}

Routing Blueprint::router(std::string_view count_key, std::string_view chosen_key) const {
  const int layers = std::max(config.count("num_hidden_layers", kMaxLayers), layer_index() + 1);
  const int experts = config.size(count_key, std::min<int>(kMaxExperts, kMaxTensors / 4 / std::max(layers, 1)));
  return {.expert_count = experts,
          .chosen_count = config.size(chosen_key, experts),
          .normalizes = config.flag_or("norm_topk_prob", true)};
}

void Blueprint::start_layer(std::string_view type) {
  model.layers.push_back({std::string(type)});
  layer_prefix_ = fmt::format("layers.{}.", layer_index());
}

void Blueprint::add(Branch branch, Branch beside) {
  auto& sublayers = model.layers.back().sublayers;
  if (!beside.sublayer && !branch.norm && branch.gain == 1) return sublayers.push_back(std::move(branch.sublayer));
  std::vector<Branch> branches;
  branches.push_back(std::move(branch));
  if (beside.sublayer) branches.push_back(std::move(beside));
  sublayers.push_back(std::make_unique<Branches>(std::move(branches)));
}

void Blueprint::add_normalized(Branch branch, std::string_view norm_name) {
  branch.norm = norm(norm_name);
  add(std::move(branch));
}

}  // namespace braid
