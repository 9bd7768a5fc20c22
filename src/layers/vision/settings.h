// The sizes of a vision tower, and how it reads pixels.
#pragma once

#include <array>

#include "device/operations.h"

namespace braid {

struct TowerSettings {
  int depth = 0;
  int width = 0;
  int inner_size = 0;
  int heads = 0;
  int output_size = 0;  // the text model's hidden size
  int patch_side = 0;   // in pixels
  int merge_side = 0;   // a token is a square of patches, with so many on a side
  int grid_side = 0;    // of the learned positions
  // A still picture is shown once for each frame. Each of `patch_parts` matrices reads an equal share of the frames.
  int frames = 0;
  int patch_parts = 1;
  bool joins_qkv = true;  // in one matrix
  float rope_theta = 0;
  // A channel's input is (byte * pixel_scale - mean) / deviation.
  float pixel_scale = 0;
  std::array<float, kChannels> mean{};
  std::array<float, kChannels> deviation{};
  ElementType key_type = ElementType::kFloat16;  // of values too

  int head_size() const { return width / heads; }
  int token_patches() const { return merge_side * merge_side; }
  int patch_inputs() const { return kChannels * frames / patch_parts * patch_side * patch_side; }
};

}  // namespace braid
