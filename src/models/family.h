// What a family's file is given, and what it adds: the model's RoPE and its layers.
#pragma once

#include "base/error.h"
#include "checkpoint/config.h"
#include "models/model.h"

namespace braid {

inline constexpr int kMaxHeads = 1024;
inline constexpr int kMaxHeadSize = 2048;

struct FamilySettings {
  const Config& config;  // the level that has the text model's sizes
  int hidden_size = 0;
  int layer_count = 0;
  NormStyle norms;
  ElementType cache_type = ElementType::kFloat16;

  // "layers.3." and then `part`.
  static std::string name(int layer, std::string_view part) { return fmt::format("layers.{}.{}", layer, part); }
  RmsNorm norm(int layer, std::string_view part) const { return norms.make(name(layer, part), hidden_size); }

  // The number of heads under `key`, each of which must serve a whole share of `served` others.
  int shared_heads(std::string_view key, int served) const {
    const int heads = config.size(key, kMaxHeads);
    if (served % heads != 0) config.refuse(key, fmt::format("must divide {}, found {}", served, heads));
    return heads;
  }
};

void add_llama_layers(const FamilySettings& settings, Model& model);
void add_qwen3_5_layers(const FamilySettings& settings, Model& model);
void add_qwen3_5_moe_layers(const FamilySettings& settings, Model& model);

}  // namespace braid
