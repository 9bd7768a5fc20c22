// Drives the scheduler and the cache with no model. The fake executor throws if a plan would read a wrong state.
#include <gtest/gtest.h>

#include <random>

#include "scheduler/rig.h"

namespace braid::test {
namespace {

class Simulation : public testing::TestWithParam<int> {
 protected:
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  Rig::Options random_machine() {
    const int kind = GetParam() % 4;
    Rig::Options options{.layout = fake_layout(kind != 0, kind == 1 ? 0 : between(1, 5))};
    options.block_count = options.layout.blocks_for(between(20, 200)) * between(1, 6) + between(0, 3);
    options.max_batch_tokens = std::array{1, 5, 16, 64, 512}[GetParam() % 5];
    return options;
  }

  History random_request(int context_tokens) {
    History request{.prompt = std::vector<TokenId>(between(1, between(0, 4) == 0 ? context_tokens - 1 : 12))};
    for (TokenId& token : request.prompt) token = between(0, Rig::kVocabSize - 1);
    request.max_new_tokens = between(1, context_tokens - static_cast<int>(request.prompt.size()));
    request.wanted_tokens = between(1, request.max_new_tokens);
    request.scores_prompt = between(0, 3) == 0;
    return request;
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

void expect_same_as_alone(const History& crowded, const ArenaLayout& layout) {
  Rig rig({.layout = layout});
  const SequenceId sequence =
      rig.add({crowded.prompt, crowded.max_new_tokens, crowded.wanted_tokens, crowded.scores_prompt});
  rig.drain();
  EXPECT_EQ(crowded.output, rig.history(sequence).output);
  EXPECT_EQ(crowded.scores, rig.history(sequence).scores);
}

TEST_P(Simulation, NothingLeaksNothingStarvesAndEachRequestEndsOnce) {
  constexpr std::size_t kArrivals = 400;
  const Rig::Options options = random_machine();
  const int context_tokens =
      static_cast<int>(std::min<std::int64_t>(options.layout.max_tokens_in(options.block_count), 300));
  Rig rig(options);
  std::vector<bool> cancelled(kArrivals);
  std::int64_t wanted_rows = 0;
  while (rig.histories().size() < kArrivals || !rig.idle()) {
    for (int burst = rig.idle() || between(0, 150) == 0 ? between(1, 12) : 0;
         burst > 0 && rig.histories().size() < kArrivals; --burst) {
      const History& added = rig.history(rig.add(random_request(context_tokens)));
      wanted_rows += std::ssize(added.prompt) + added.wanted_tokens;
    }
    const StepPlan& plan = rig.step();
    ASSERT_LE(std::ssize(plan.tokens), options.max_batch_tokens);
    ASSERT_LT(rig.steps(), 3 * wanted_rows) << "the work goes round in circles";
    const std::size_t victim = rig.histories().size() - between(1, std::min<int>(rig.histories().size(), 20));
    if (between(0, 30) == 0 && rig.histories()[victim].ends == 0) {
      rig.end(SequenceId{victim});
      cancelled[victim] = true;
    }
  }

  EXPECT_EQ(rig.stats().free_blocks, options.block_count);
  EXPECT_EQ(rig.stats().running + rig.stats().waiting, 0);
  EXPECT_GT(std::ranges::count(cancelled, true), 0);
  for (std::size_t index = 0; index < kArrivals; ++index) {
    ASSERT_EQ(rig.histories()[index].ends, 1);
    if (!cancelled[index]) expect_same_as_alone(rig.histories()[index], options.layout);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Simulation, testing::Range(0, 20));

}  // namespace
}  // namespace braid::test
