#include "plan/arena_layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace braid::test {
namespace {

StateDeclaration paged(std::int64_t heads, std::int64_t size) {
  return {"paged", ElementType::kFloat16, Retention::kEveryToken, {heads, size}};
}

TEST(ArenaLayout, APageOfTheSmallestQwenHoldsThreeHeads) {
  LayerStates layers(18, {{.name = "recurrent", .shape = {16, 128, 128}}});
  layers.resize(24, {paged(2, 256), paged(2, 256)});
  const ArenaLayout layout = plan_arena(layers);
  EXPECT_EQ(layout.block_bytes, 3 * 128 * 128 * sizeof(float));
  EXPECT_EQ(layout.blocks_for(17), 18 * 16 / 3 + 2);
  EXPECT_EQ(layout.max_tokens_in(98), 32);
  EXPECT_EQ(layout.max_tokens_in(96), 0);
}

TEST(ArenaLayout, NoTwoStatesOverlapAndNoneCrossesABlock) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return static_cast<std::int64_t>(1 + random() % most); };
  for (int round = 0; round < 200; ++round) {
    LayerStates layers(up_to(6));
    for (auto& states : layers) {
      if (up_to(2) == 1) states.push_back(paged(up_to(4), up_to(50)));
      states.push_back({.name = "fixed", .shape = {up_to(20), up_to(900)}, .rows_per_piece = up_to(5)});
    }
    const ArenaLayout layout = plan_arena(layers);
    std::vector<std::array<std::uint64_t, 4>> ranges;  // group, block, begin, end
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
      for (std::size_t index = 0; index < layers[layer].size(); ++index) {
        const StateDeclaration& state = layers[layer][index];
        const StatePlace& place = layout.places[layer][index];
        const std::uint64_t group = place.group, page_bytes = state.bytes() * layout.groups[group].tokens_per_page;
        if (place.pieces.empty())
          ranges.push_back({group, 0, place.page_offset_bytes, place.page_offset_bytes + page_bytes});
        std::int64_t rows = state.shape[0];
        for (const auto& [block, offset] : place.pieces) {
          ranges.push_back({group, std::uint64_t(block), offset,
                            offset + std::min(rows, state.rows_per_piece) * state.shape[1] * 4});
          rows -= state.rows_per_piece;
        }
      }
    }
    std::ranges::sort(ranges);
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      ASSERT_LE(ranges[i][3], layout.block_bytes);
      if (i > 0 && ranges[i - 1][0] == ranges[i][0] && ranges[i - 1][1] == ranges[i][1]) {
        ASSERT_LE(ranges[i - 1][3], ranges[i][2]);
      }
    }
  }
}

}  // namespace
}  // namespace braid::test
