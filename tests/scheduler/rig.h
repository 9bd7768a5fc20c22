// A scheduler, the fake executor and a machine of known speed, with a record of all that happens to each sequence.
#pragma once

#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include "base/error.h"
#include "scheduler/fake_disk.h"
#include "scheduler/scheduler.h"
#include "support/fake_executor.h"

namespace braid::test {

// Seconds for each term of StepWork: about a billion weights on two cores.
inline constexpr StepWork::Terms kSmallModelPrices{0.03, 0.0025, 0.002, 6e-7, 2e-7};

inline StepWork work_of(const StepPlan& plan) {
  StepWork work;
  for (const Span& span : plan.spans) work = work.with(span);
  return work;
}

inline double seconds_at(const StepWork::Terms& prices, const StepWork& work) {
  return std::inner_product(prices.begin(), prices.end(), work.amounts.begin(), 0.0);
}

struct History {
  std::vector<TokenId> prompt;
  int max_new_tokens = 0;
  int wanted_tokens = 0;  // it ends after so many, as if at an end token
  bool scores_prompt = false;
  PromptShape shape;
  std::string salt;
  std::vector<PlacedPicture> pictures;
  std::int64_t mask_work = 0;  // in each step that draws
  Tenancy tenancy;

  CacheReport report;
  std::vector<TokenId> output;
  std::vector<TokenLogprobs> scores;
  std::int64_t rows = 0;                                 // with those that were computed again
  int starts = 0;                                        // one, and one more for each preemption that lost work
  int first_computed = std::numeric_limits<int>::max();  // the earliest token of any span
  int ends = 0;
  int drafts = 0;
  int kept_drafts = 0;
  std::int64_t first_token_step = -1;
};

class Rig {
 public:
  static constexpr int kVocabSize = 1000;

  struct Options {
    ArenaLayout layout = fake_layout();
    std::int64_t block_count = 4096;
    int max_batch_tokens = 512;
    StepWork::Terms prices = kSmallModelPrices;
    CacheOptions cache;
    FakeDisk::Habits disk;
    DraftOptions drafting;
    int vocab_size = kVocabSize;
    FakeScript script;
  };

  explicit Rig(const Options& options)
      : prices_(options.prices),
        scheduler_(options.layout, options.block_count, options.max_batch_tokens, options.cache, options.drafting),
        executor_(options.layout, options.block_count, options.vocab_size, options.script),
        disk_(options.layout, executor_.arena(), options.disk) {
    scheduler_.set_encoder(executor_.load_encoder());
  }

  // Each prompt is unlike all others.
  SequenceId add(int prompt_tokens, int new_tokens, bool scores_prompt = false) {
    std::vector<TokenId> prompt(prompt_tokens);
    std::iota(prompt.begin(), prompt.end(), static_cast<TokenId>(histories_.size()) + kVocabSize);
    return add({std::move(prompt), new_tokens, new_tokens, scores_prompt});
  }

  SequenceId add(History history) {
    const SequenceId sequence{histories_.size()};
    executor_.open(sequence, {.temperature = 0}, history.prompt);
    executor_.expect_pictures(sequence, history.pictures);
    scheduler_.add({sequence, history.prompt, history.max_new_tokens, history.scores_prompt, history.shape,
                    history.salt, history.pictures, std::nullopt, 0, history.tenancy});
    histories_.push_back(std::move(history));
    return sequence;
  }

  // Runs it, and all that was there, to the end.
  History ask(std::vector<TokenId> prompt, PromptShape shape = {}, std::string salt = {}, int new_tokens = 20) {
    const SequenceId sequence =
        add({std::move(prompt), new_tokens, new_tokens, false, std::move(shape), std::move(salt)});
    drain();
    return history(sequence);
  }

  void read_when_idle(std::vector<TokenId> prompt, PromptShape shape = {}, std::string salt = {},
                      std::vector<PlacedPicture> pictures = {}) {
    scheduler_.read_when_idle({.prompt = std::move(prompt),
                               .shape = std::move(shape),
                               .salt = std::move(salt),
                               .pictures = std::move(pictures)});
  }

  void end(SequenceId sequence) {
    scheduler_.remove(sequence);
    executor_.close(sequence);
    ++histories_[static_cast<std::size_t>(sequence)].ends;
  }

  // The plan is valid until the next step.
  const StepPlan& step() {
    scheduler_.hear(disk_.work());
    const StepPlan& plan = scheduler_.plan(seconds_);
    for (Transfer& transfer : scheduler_.take_transfers()) disk_.start(std::move(transfer));
    drop_encodings();
    StepResult result = executor_.run(plan);
    for (std::size_t index = 0; index < plan.spans.size(); ++index) {
      if (!plan.spans[index].samples) continue;
      const History& own = history(plan.spans[index].sequence);
      std::vector<TokenLogprobs>& sampled = result.spans[index].sampled;
      sampled.resize(std::min(sampled.size(), own.wanted_tokens - own.output.size()));
    }
    executor_.keep_drafts(plan, result);
    result.drafting_seconds = drafting_seconds(plan);
    if (!plan.is_empty()) scheduler_.record(result, seconds_of(plan));
    for (std::size_t index = 0; index < plan.spans.size(); ++index) note(plan.spans[index], result.spans[index]);
    ++steps_;
    seconds_ += seconds_of(plan);
    return plan;
  }

  void drain() {
    while (!scheduler_.idle() || scheduler_.waits_for_disk()) step();
    drop_encodings();
  }
  void pass_time(double seconds) { seconds_ += seconds; }

  double seconds_of(const StepPlan& plan) const {
    return (plan.spans.empty() && !plan.is_empty() ? 0 : seconds_at(prices_, work_of(plan))) +
           FakeEncoder::seconds_of(plan) + drafting_seconds(plan);
  }
  const History& history(SequenceId sequence) const { return histories_[static_cast<std::size_t>(sequence)]; }
  const std::vector<History>& histories() const { return histories_; }
  bool idle() const { return scheduler_.idle(); }
  SchedulerStats stats() const { return scheduler_.stats(); }
  const FakeEncoder& encoder() const { return executor_.encoder(); }
  const FakeDisk& disk() const { return disk_; }
  std::int64_t steps() const { return steps_; }
  double seconds() const { return seconds_; }

 private:
  // The head is a twelfth of the model.
  double drafting_seconds(const StepPlan& plan) const {
    int passes = 0, rows = 0;
    for (const Span& span : plan.spans) {
      passes = std::max(passes, span.head_drafts ? span.draft_count : 0);
      rows += span.head_drafts ? span.draft_count : 0;
    }
    return (passes * prices_[StepWork::kSteps] + rows * (prices_[StepWork::kRows] + prices_[StepWork::kLogitRows])) /
           12;
  }

  void drop_encodings() {
    for (const EncodingId encoding : scheduler_.take_dropped_encodings()) executor_.drop_encoding(encoding);
  }

  void note(const Span& span, const SpanResult& result) {
    if (span.sequence == kIdleSequence) return;
    History& history = histories_[static_cast<std::size_t>(span.sequence)];
    history.report = scheduler_.report(span.sequence);
    history.first_computed = std::min(history.first_computed, span.cache_index);
    history.rows += span.token_count;
    history.starts += span.cache_index == 0 ? 1 : 0;
    history.scores.insert(history.scores.end(), result.scores.begin(), result.scores.end());
    history.drafts += span.draft_count;
    history.kept_drafts += result.kept_drafts();
    BRAID_CHECK(span.cache_index + span.token_count < std::ssize(history.prompt) + history.max_new_tokens);
    if (result.sampled.empty()) return;
    scheduler_.note_mask_work(span.sequence, history.mask_work);
    if (history.output.empty()) history.first_token_step = steps_;
    for (const TokenLogprobs& drawn : result.sampled) history.output.push_back(drawn.token);
    if (std::ssize(history.output) == history.wanted_tokens) end(span.sequence);
  }

  StepWork::Terms prices_;
  Scheduler scheduler_;
  FakeExecutor executor_;
  FakeDisk disk_;
  std::vector<History> histories_;
  std::int64_t steps_ = 0;
  double seconds_ = 0;
};

}  // namespace braid::test
