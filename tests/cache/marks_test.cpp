#include "cache/marks.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <span>

namespace braid::test {
namespace {

TEST(Marks, TheLastMessagesEachGetOneAndEarlierOnesThinOut) {
  constexpr int kMessages = 1000, kLength = 50, kTokens = kMessages * kLength;
  PromptShape shape{.preamble_tokens = kLength, .stable_tokens = kTokens - 2};
  for (int index = 0; index < kMessages; ++index)
    shape.messages.push_back({index, index * kLength, (index + 1) * kLength - 5});
  const std::vector<Mark> marks = choose_marks(shape, kTokens);
  EXPECT_LT(marks.size(), 24);
  EXPECT_EQ(marks.front().kind, MarkKind::kShared);
  EXPECT_EQ(marks.back().position, kTokens - 2);
  for (const PromptShape::Message& message : std::span(shape.messages).subspan(1)) {
    const int lost =
        message.begin - std::prev(std::ranges::upper_bound(marks, message.begin, {}, &Mark::position))->position;
    EXPECT_LE(lost, message.index >= kMessages - 4 ? 0 : 2 * (kTokens - message.begin)) << message.index;
  }
}

TEST(Marks, GapsAreFilledOnlyAsCloselyAsSnapshotsAreCheap) {
  const std::vector<Mark> ends{{100}, {2000}};
  std::vector<Mark> cheap = ends, dear = ends;
  fill_gaps(cheap, 100, 1 << 18);
  fill_gaps(dear, 100, 20 << 20);
  EXPECT_EQ(cheap.size(), 120);
  EXPECT_EQ(dear.size(), 4);
}

TEST(Marks, ALaterPartOfAMessageGetsOne) {
  const std::vector<Mark> marks = choose_marks({.messages = {{0, 3, 2000}}, .parts = {1700}}, 2010);
  EXPECT_EQ(std::ranges::count(marks, 1700, &Mark::position), 1);
}

}  // namespace
}  // namespace braid::test
