// What a family's file defines, and what it builds a model with.
#pragma once

#include <functional>
#include <initializer_list>

#include "base/error.h"
#include "checkpoint/config.h"
#include "layers/attention.h"
#include "layers/branches.h"
#include "layers/experts.h"
#include "layers/mamba.h"
#include "models/model.h"
#include "plan/published_sampling.h"

namespace braid {

inline constexpr int kMaxHeads = 1024;
inline constexpr int kMaxHeadSize = 2048;
inline constexpr int kMaxPositions = 1 << 30;

// The types of layers, as transformers names them.
inline constexpr std::string_view kFullAttention = "full_attention", kSlidingAttention = "sliding_attention",
                                  kLinearAttention = "linear_attention";

// A model that has its embedding, its last norm and its head, and awaits its layers. All members throw kBadCheckpoint.
class Blueprint {
 public:
  Blueprint(const Config& text_config, NormStyle norm_style, ElementType element_type, Model& unfinished);

  const Config& config;  // the level that has the text model's sizes
  const int hidden_size;
  const NormStyle norms;
  const ElementType cache_type;
  Model& model;

  // Readers of what most configs say in the same words.

  int layer_count() const { return config.size("num_hidden_layers", kMaxLayers); }
  // From `layer_types`, or from type_of(index) without it.
  std::vector<std::string> layer_types(std::initializer_list<std::string_view> known,
                                       const std::function<std::string_view(int)>& type_of) const;
  // The list under `key`, with older words for a type replaced.
  std::vector<std::string> listed_types(std::string_view key, std::initializer_list<std::string_view> known) const;
  float gain(std::string_view key) const { return static_cast<float>(config.positive_or(key, 1)); }
  // A number of heads or groups, each of which must serve a whole share of `served` others.
  int divisor(std::string_view key, int served) const;
  Activation activation(std::string_view key) const;
  // Refuses any other value than this, which is JSON. The key may be absent.
  void require_usual(std::string_view key, std::string_view value) const;
  void require_silu(std::string_view key) const;
  // The first of the keys that the config has, or else the last.
  std::string_view either(std::initializer_list<std::string_view> keys) const;
  // Returns its index among the model's.
  int add_rope(int head_size, const Rope::Source& source);
  // That of every layer, in families that have one window or none.
  std::string_view attention_type() const;
  // With the window of its type, and without RoPE.
  Attention::Settings attention(std::string_view type = kFullAttention) const;
  // The same with RoPE.
  Attention::Settings rotary_attention(Rope::Source source = {.layer_type = kFullAttention});
  // From the keys that start with "mamba_".
  Mamba::Settings mamba(int inner_size) const;
  Routing router(std::string_view count_key, std::string_view chosen_key = "num_experts_per_tok") const;
  Mlp::Settings mlp(std::string_view size_key = "intermediate_size") const {
    return {hidden_size, config.size(size_key), false, activation("hidden_act")};
  }

  // The names of the rest are those after "layers.N." of the layer that was started last.

  void start_layer(std::string_view type);
  // They are those of the draft head's layer from here on.
  void start_draft_layer() { layer_prefix_ = fmt::format("{}layers.0.", kDraftPrefix); }
  int layer_index() const { return static_cast<int>(model.layers.size()) - 1; }
  RmsNorm norm(std::string_view name) const { return norms.make(in_layer(name), hidden_size); }
  template <class Kind>
  Branch make(auto input_norm, std::string_view name, const typename Kind::Settings& settings, float gain = 1) const {
    return {std::make_unique<Kind>(std::move(input_norm), in_layer(name), settings), gain};
  }
  // Adds the result of one branch to the residual stream, or those of two that both read it first.
  void add(Branch branch, Branch beside = {});
  // Adds an MLP with its norm, as Llama has after its attention.
  void add_mlp(const Mlp::Settings& settings) { add(make<Mlp>(norm("post_attention_layernorm"), "mlp", settings)); }
  // Adds a branch whose result passes the norm of that name.
  void add_normalized(Branch branch, std::string_view norm_name);
  std::string in_layer(std::string_view name) const { return layer_prefix_ + std::string(name); }

 private:
  std::string layer_prefix_;
};

struct Family {
  std::vector<std::string_view> model_types;
  void (*add_layers)(Blueprint& blueprint);
  // A JSON object with transformers' defaults. It has sizes only where released configs leave them out.
  const char* defaults = "{}";
  const char* epsilon_key = "rms_norm_eps";
  Vector::Form norm_form = Vector::Form::kAsStored;
  DraftHead (*make_draft_head)(Blueprint& blueprint) = nullptr;
  std::optional<PublishedSampling> (*published_sampling)(const Model& model) = nullptr;
};

}  // namespace braid
