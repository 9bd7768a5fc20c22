#include <gtest/gtest.h>

#include "scheduler/rig.h"

namespace braid::test {
namespace {

TEST(Scheduler, ALongPromptIsReadInChunksBesideEveryDecode) {
  Rig rig({});
  const SequenceId stream = rig.add(600, 10000);
  while (rig.history(stream).output.size() < 20) rig.step();
  const SequenceId prompt = rig.add(4000, 1);
  while (rig.history(prompt).ends == 0) {
    const StepPlan& plan = rig.step();
    ASSERT_EQ(plan.spans.size(), 2);
    ASSERT_EQ(plan.spans[0].sequence, stream);
    ASSERT_LT(rig.seconds_of(plan), 0.15);
    ASSERT_TRUE(plan.spans[1].token_count >= 16 || plan.spans[1].samples);
  }
}

TEST(Scheduler, WithNoDecodesAStepGrowsToAboutASecond) {
  Rig rig({.max_batch_tokens = 4096});
  rig.add(9000, 1);
  for (int step = 0; step < 5; ++step) rig.step();
  EXPECT_NEAR(rig.seconds_of(rig.step()), 1, 0.2);
}

TEST(Scheduler, AShortPromptPassesALongOneButAStreamOfThemDoesNot) {
  Rig rig({.max_batch_tokens = 32});
  const SequenceId slow = rig.add(1000, 1), quick = rig.add(20, 1);
  rig.step();
  EXPECT_EQ(rig.history(quick).ends, 1);
  while (rig.history(slow).ends == 0) {
    rig.add(32, 1);
    rig.step();
    ASSERT_LT(rig.steps(), 300);
  }
}

TEST(Scheduler, DecodesThatFillTheBatchStillLetAPromptIn) {
  Rig rig({.max_batch_tokens = 2});
  for (int stream = 0; stream < 2; ++stream) rig.add(1, 5000);
  rig.step();
  const SequenceId late = rig.add(10, 1);
  for (int step = 0; step < 100; ++step) rig.step();
  EXPECT_EQ(rig.history(late).ends, 1);
}

TEST(Scheduler, AFullArenaPreemptsTheYoungestWhichStartsAgainOnceItsStateIsGone) {
  Rig rig({.block_count = fake_layout().blocks_for(400) * 3 / 2});
  const SequenceId older = rig.add(10, 390), younger = rig.add(10, 390);
  rig.drain();
  EXPECT_EQ(rig.history(older).starts, 1);
  EXPECT_EQ(rig.history(younger).starts, 2);
  EXPECT_EQ(rig.history(younger).output.size(), 390);
}

TEST(Scheduler, ARequestThatNeedsTheWholeArenaIsNotStarvedBySmallOnes) {
  Rig rig({.block_count = fake_layout().blocks_for(320)});
  rig.add(5, 20);
  const SequenceId large = rig.add(319, 1);
  while (rig.history(large).ends == 0) {
    if (rig.steps() % 5 == 0) rig.add(5, 20);
    rig.step();
    ASSERT_LT(rig.steps(), 1000);
  }
}

}  // namespace
}  // namespace braid::test
