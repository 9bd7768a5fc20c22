#include "layers/vision/weights.h"

#include <fmt/core.h>

namespace braid {
namespace {

constexpr float kNormEpsilon = 1e-6F;

LayerNorm layer_norm(const std::string& name, int size) {
  return {{{name + ".weight", {size}}, kNormEpsilon}, {name + ".bias", {size}}};
}

}  // namespace

TowerWeights::TowerWeights(const TowerSettings& settings)
    : positions{"pos_embed.weight", {settings.grid_side * settings.grid_side, settings.width}},
      merger_norm(layer_norm("merger.norm", settings.width)),
      merger_up("merger.linear_fc1", settings.token_patches() * settings.width,
                settings.token_patches() * settings.width, true),
      merger_down("merger.linear_fc2", settings.output_size, settings.token_patches() * settings.width, true) {
  const int width = settings.width;
  for (int part = 0; part < settings.patch_parts; ++part) {
    patch_parts.emplace_back(part == 0 ? "patch_embed.proj" : fmt::format("patch_embed.proj.{}", part), width,
                             settings.patch_inputs(), part == 0, Matrix::Role::kFloat);
  }
  for (int index = 0; index < settings.depth; ++index) {
    const auto name = [&](const char* part) { return fmt::format("blocks.{}.{}", index, part); };
    std::vector<Linear> qkv;
    if (settings.joins_qkv) {
      qkv.emplace_back(name("attn.qkv"), 3 * width, width, true);
    } else {
      for (const char* part : {"attn.q", "attn.k", "attn.v"}) qkv.emplace_back(name(part), width, width, true);
    }
    blocks.push_back({layer_norm(name("norm1"), width),
                      std::move(qkv),
                      {name("attn.proj"), width, width, true},
                      layer_norm(name("norm2"), width),
                      {name("mlp.linear_fc1"), settings.inner_size, width, true},
                      {name("mlp.linear_fc2"), width, settings.inner_size, true}});
  }
}

WeightList TowerWeights::list() {
  WeightList list;
  for (Linear& part : patch_parts) part.list_weights(list);
  list.add(positions);
  for (Block& block : blocks) {
    for (LayerNorm* norm : {&block.attention_norm, &block.mlp_norm}) norm->list_weights(list);
    for (Linear& part : block.qkv) part.list_weights(list);
    for (Linear* linear : {&block.output, &block.up, &block.down}) linear->list_weights(list);
  }
  merger_norm.list_weights(list);
  for (Linear* linear : {&merger_up, &merger_down}) linear->list_weights(list);
  return list;
}

}  // namespace braid
