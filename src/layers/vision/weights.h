// The weights of a vision tower, by transformers' names after "visual.".
#pragma once

#include <string>
#include <vector>

#include "device/weights.h"
#include "layers/vision/settings.h"

namespace braid {

struct TowerWeights {
  struct Block {
    LayerNorm attention_norm;
    std::vector<Linear> qkv;  // one, or three
    Linear output;
    LayerNorm mlp_norm;
    Linear up, down;
  };

  explicit TowerWeights(const TowerSettings& settings);

  // Valid until it moves.
  WeightList list();

  std::vector<Linear> patch_parts;  // their results add up
  Vector positions;                 // [row][column][width]
  std::vector<Block> blocks;
  LayerNorm merger_norm;
  Linear merger_up, merger_down;
};

}  // namespace braid
