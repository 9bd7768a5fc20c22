#include "models/registry.h"

#include <array>

#include "base/error.h"
#include "models/family.h"

namespace braid {
namespace {

struct Family {
  std::string_view model_type;
  void (*add_layers)(const FamilySettings& settings, Model& model);
  Vector::Form norm_form;
  int default_max_positions;
};

constexpr std::array kFamilies{
    Family{"llama", add_llama_layers, Vector::Form::kAsStored, 2048},
    Family{"qwen3_5", add_qwen3_5_layers, Vector::Form::kPlusOne, 32768},
    Family{"qwen3_5_moe", add_qwen3_5_moe_layers, Vector::Form::kPlusOne, 32768},
    Family{"qwen3_5_moe_text", add_qwen3_5_moe_layers, Vector::Form::kPlusOne, 32768},
    Family{"qwen3_5_text", add_qwen3_5_layers, Vector::Form::kPlusOne, 32768},
};

constexpr int kMaxPositions = 1 << 30;

const Family& family_of(const Config& config) {
  const std::string type = config.text("model_type");
  std::string known;
  for (const Family& family : kFamilies) {
    if (family.model_type == type) return family;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
  }
  config.refuse("model_type", fmt::format("must be one of {}, found \"{}\"", known, printable(type)));
}

}  // namespace

Model describe_model(const Config& config, DType dtype) {
  const Family& family = family_of(config);
  const std::optional<Config> nested = config.section("text_config");
  const Config& text = nested ? *nested : config;
  if (const std::string activation = text.text_or("hidden_act", "silu");
      activation != "silu" && activation != "swish") {
    text.refuse("hidden_act", fmt::format("must be silu, found \"{}\"", printable(activation)));
  }

  const FamilySettings settings{
      .config = text,
      .hidden_size = text.size("hidden_size"),
      .layer_count = text.size("num_hidden_layers", kMaxLayers),
      .norms = {static_cast<float>(text.positive_or("rms_norm_eps", 1e-6)), family.norm_form},
      .cache_type = dtype == DType::kFloat32 ? ElementType::kFloat32 : ElementType::kFloat16,
  };
  Model model{
      .type = std::string(family.model_type),
      .max_positions = text.size_or("max_position_embeddings", family.default_max_positions, kMaxPositions),
      .eos_tokens = text.ids("eos_token_id"),
      .embedding = Linear("embed_tokens", text.size("vocab_size"), settings.hidden_size),
      .final_norm = settings.norms.make("norm", settings.hidden_size),
  };
  if (nested) std::ranges::copy(config.ids("eos_token_id"), std::back_inserter(model.eos_tokens));
  if (!config.flag_or("tie_word_embeddings", text.flag_or("tie_word_embeddings", false))) {
    model.own_head.emplace("lm_head", model.vocab_size(), model.hidden_size());
  }
  family.add_layers(settings, model);
  return model;
}

}  // namespace braid
