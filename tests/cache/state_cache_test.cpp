#include "cache/state_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace braid::test {
namespace {

const ArenaLayout kLayout{1024, {{Retention::kEveryToken, 64, 16, 0}, {Retention::kFixed, 3072, 0, 3}}};

TEST(StateCache, ReservesInAllGroupsOrInNone) {
  StateCache cache(kLayout, 7, {});
  const std::vector<TokenId> tokens(16);
  BlockTable first, second;
  ASSERT_EQ(cache.start(first, {}, tokens, {}, Claim::kAny), Room::kMade);
  EXPECT_EQ(cache.start(second, {}, tokens, {}, Claim::kAny), Room::kNone);
  EXPECT_EQ(cache.grow(first, 65), Room::kNone);
  EXPECT_EQ(cache.stats().free_blocks, 3);
  EXPECT_EQ(cache.grow(first, 64), Room::kMade);
  cache.discard(first);
  EXPECT_EQ(cache.stats().free_blocks, 7);
}

TEST(BlockPool, ReusesFreedBlocksBeforeItTouchesNewOnes) {
  BlockPool pool(1000);
  const BlockId block = pool.take(Holder::kSequence);
  pool.hold(block, Holder::kDisk);
  pool.release(block, Holder::kSequence);
  EXPECT_NE(pool.take(Holder::kSequence), block);
  pool.release(block, Holder::kDisk);
  EXPECT_EQ(pool.take(Holder::kSequence), block);
}

TEST(PrefixTree, GivesEveryBlockBackInWhateverOrderItsEntriesGo) {
  std::mt19937 random(1);
  BlockPool pool(100000);
  PrefixTree tree(kLayout.groups, pool);
  std::vector<PrefixNode*> nodes;
  std::vector<TokenId> tokens;
  for (int round = 0; round < 500; ++round) {
    tokens.resize(random() % (tokens.size() + 1));
    for (int more = static_cast<int>(random() % 60); more >= 0; --more)
      tokens.push_back(static_cast<TokenId>(random() % 2));
    BlockLists blocks(2);
    for (const int group : {0, 1}) {
      while (std::ssize(blocks[group]) < kLayout.groups[group].blocks_for(std::ssize(tokens)))
        blocks[group].push_back(pool.take(Holder::kSequence));
    }
    PrefixNode& node = tree.insert("", tokens, blocks);
    pool.release(blocks, Holder::kSequence);
    ASSERT_EQ(PrefixTree::tokens_of(node), tokens);
    tree.set_trust(node, static_cast<Trust>(random() % 3));
    if (std::ranges::count(nodes, &node) == 0) nodes.push_back(&node);
  }
  std::ranges::shuffle(nodes, random);
  for (PrefixNode* node : nodes) tree.erase(*node);
  EXPECT_EQ(pool.free_blocks(), pool.total_blocks());
  EXPECT_EQ(pool.protected_blocks() + pool.resting_protected_blocks(), 0);
}

}  // namespace
}  // namespace braid::test
