#include <gtest/gtest.h>

#include <random>

#include "scheduler/rig.h"

namespace braid::test {
namespace {

constexpr std::int64_t kHardestMask = 300'000;

SequenceId add(Rig& rig, const std::string& salt, int new_tokens, std::int64_t mask_work = 0, int prompt_tokens = 2) {
  return rig.add({.prompt = std::vector<TokenId>(prompt_tokens, 7),
                  .max_new_tokens = new_tokens,
                  .wanted_tokens = new_tokens,
                  .salt = salt,
                  .mask_work = mask_work});
}

void run_steps(Rig& rig, int steps) {
  for (int step = 0; step < steps; ++step) rig.step();
}

TEST(Fairness, AnotherSaltGetsAPlaceAtOnceWhetherPlacesOrBlocksAreShort) {
  for (const int room : {2 * kMaxRunningSequences, 30}) {
    Rig rig({.block_count = fake_layout().blocks_for(100) * room});
    for (int index = 0; index < 600; ++index) add(rig, "a", 100);
    run_steps(rig, 30);
    ASSERT_GT(rig.stats().waiting, 300);
    const SequenceId second = add(rig, "b", 1), third = add(rig, "c", 1, 0, 20);
    run_steps(rig, 4);
    EXPECT_EQ(rig.history(second).ends, 1);
    EXPECT_EQ(rig.history(third).ends, 1);
    rig.drain();
    for (const History& history : rig.histories()) EXPECT_EQ(history.output.size(), history.wanted_tokens);
  }
}

TEST(Fairness, AKeyGainsNothingByManySalts) {
  Rig rig({.block_count = fake_layout().blocks_for(300) * 600});
  const auto add_under = [&](std::uint64_t key, int salt, int new_tokens) {
    return rig.add({.prompt = {7, 7},
                    .max_new_tokens = new_tokens,
                    .wanted_tokens = new_tokens,
                    .salt = std::to_string(1000 * key + salt),
                    .tenancy = {.scope = key}});
  };
  for (int index = 0; index < 300; ++index) add_under(1, index, 290);
  run_steps(rig, 30);
  ASSERT_EQ(rig.stats().running, kMaxRunningSequences);
  const SequenceId quiet = add_under(2, 0, 1);
  run_steps(rig, 4);
  EXPECT_EQ(rig.history(quiet).ends, 1);

  // Nor does it win its places back from a key that keeps to one salt.
  for (int index = 0; index < 300; ++index) add_under(2, 0, 290);
  run_steps(rig, 120);
  const std::int64_t yielded = rig.stats().preemptions;
  EXPECT_NEAR(yielded, kMaxRunningSequences / 3.0, 4);
  run_steps(rig, 60);
  EXPECT_EQ(rig.stats().preemptions, yielded);
}

TEST(Fairness, ALoneSaltHasEveryPlaceAndTwoFloodsSettle) {
  Rig rig({.block_count = fake_layout().blocks_for(300) * 600});
  for (int index = 0; index < 300; ++index) add(rig, "a", 290);
  run_steps(rig, 30);
  EXPECT_EQ(rig.stats().running, kMaxRunningSequences);
  EXPECT_EQ(rig.stats().preemptions, 0);
  for (int index = 0; index < 300; ++index) add(rig, "b", 290);
  run_steps(rig, 120);
  const std::int64_t yielded = rig.stats().preemptions;
  EXPECT_NEAR(yielded, kMaxRunningSequences / 3.0, 4);
  run_steps(rig, 60);
  EXPECT_EQ(rig.stats().preemptions, yielded);
  EXPECT_EQ(rig.stats().running, kMaxRunningSequences);
}

TEST(Fairness, CrowdsOfSeveralSaltsAllEndWithTheAnswersTheyWouldHaveAlone) {
  for (int seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    Rig rig({.block_count = fake_layout().blocks_for(60) * 20,
             .max_batch_tokens = seed % 2 == 0 ? 512 : 8,
             .cache = {.keeps_prefixes = seed % 3 != 0, .has_disk = seed % 3 == 1},
             .drafting = {Speculation::kMtp, seed % 4 < 2}});
    for (int index = 0; index < 150; ++index) {
      const bool is_crowd = index < 40 || random() % 3 != 0;
      add(rig, is_crowd ? "a" : std::to_string(random() % 3), 1 + static_cast<int>(random() % 60),
          random() % 8 == 0 ? kHardestMask : 0, 1 + static_cast<int>(random() % (is_crowd ? 30 : 300)));
      if (index >= 40) rig.step();
    }
    for (; !rig.idle(); rig.step()) ASSERT_LT(rig.steps(), 20'000);
    Rig alone({.cache = {.keeps_prefixes = false}});
    for (const History& history : rig.histories())
      ASSERT_EQ(history.output, alone.ask(history.prompt, {}, {}, history.wanted_tokens).output);
  }
}

TEST(Fairness, CostlyMasksTakeTurnsBesideAStreamAndLeaveNoStepEmptyWithoutIt) {
  Rig rig({});
  const SequenceId stream = add(rig, "", 10'000, 5'000);
  for (int index = 0; index < 64; ++index) add(rig, "", 30, kHardestMask);
  while (rig.histories().back().output.empty()) rig.step();
  int turns = 0;
  for (int step = 0; step < 2000; ++step) {
    const StepPlan& plan = rig.step();
    ASSERT_EQ(plan.spans.at(0).sequence, stream);
    ASSERT_LE(plan.spans.size(), 3);
    if (step >= 1500) turns += static_cast<int>(plan.spans.size()) - 1;
  }
  EXPECT_LT(turns, 500 / 4);
  for (const History& history : rig.histories()) EXPECT_GT(history.output.size(), 5);
  rig.end(stream);
  while (!rig.idle()) ASSERT_EQ(rig.step().spans.size(), 1);
}

}  // namespace
}  // namespace braid::test
