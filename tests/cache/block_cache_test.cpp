#include "cache/block_cache.h"

#include <gtest/gtest.h>

namespace braid::test {
namespace {

const ArenaLayout kLayout{1024, {{Retention::kEveryToken, 64, 16, 0}, {Retention::kFixed, 3072, 0, 3}}};

TEST(BlockCache, ReservesInAllGroupsOrInNone) {
  BlockCache cache(kLayout, 7);
  BlockTable first, second;
  ASSERT_TRUE(cache.reserve(first, 16));
  EXPECT_FALSE(cache.reserve(second, 1));
  EXPECT_FALSE(cache.reserve(first, 65));
  EXPECT_EQ(cache.free_blocks(), 3);
  EXPECT_TRUE(cache.reserve(first, 64));
  cache.release(first);
  EXPECT_EQ(cache.free_blocks(), 7);
}

TEST(BlockCache, ReusesFreedBlocksBeforeItTouchesNewOnes) {
  BlockCache cache(kLayout, 1000);
  for (int round = 0; round < 5; ++round) {
    BlockTable table;
    ASSERT_TRUE(cache.reserve(table, 32));
    for (const int group : {0, 1}) {
      for (const BlockId block : cache.blocks(table, group, 32)) EXPECT_LT(static_cast<int>(block), 5);
    }
    cache.release(table);
  }
}

}  // namespace
}  // namespace braid::test
