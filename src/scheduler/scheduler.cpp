#include "scheduler/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"

namespace braid {
namespace {

// Beside decodes, a step grows to this long or to twice the decodes' own time. It always has room for some prefill.
constexpr double kMixedStepSeconds = 0.1;
constexpr double kPrefillStepSeconds = 1;
constexpr int kMinPrefillTokens = 16;
// A prompt is due when so many rows have run for each of its tokens. No prompt that arrives after that passes it.
constexpr std::int64_t kPatienceRows = 4;
// A newcomer must leave everybody room to decode so many tokens once its prompt is read.
constexpr int kHeadroomTokens = 32;
// After a preemption that room is this part of its length, so that all its recomputing is linear in its length.
constexpr int kComebackDivisor = 4;

}  // namespace

Scheduler::Scheduler(const ArenaLayout& layout, std::int64_t block_count, int max_batch_tokens)
    : cache_(layout, block_count), max_batch_tokens_(max_batch_tokens) {
  BRAID_CHECK(max_batch_tokens > 0);
}

void Scheduler::add(Arrival arrival) {
  BRAID_CHECK(!arrival.prompt.empty() && arrival.max_new_tokens > 0 && !sequences_.contains(arrival.sequence));
  Sequence& added = sequences_[arrival.sequence];
  added.id = arrival.sequence;
  added.tokens = std::move(arrival.prompt);
  added.prompt_tokens = added.token_count();
  added.max_tokens = std::int64_t{added.prompt_tokens} + arrival.max_new_tokens - 1;  // the last is never fed back
  added.rows_to_score = arrival.score_prompt ? added.prompt_tokens - 1 : 0;
  added.arrival = arrivals_++;
  added.due_row = rows_planned_ + kPatienceRows * added.prompt_tokens;
  waiting_.insert(&added);
}

void Scheduler::remove(SequenceId sequence) {
  Sequence& removed = sequences_.at(sequence);
  if (waiting_.erase(&removed) == 0) std::erase(running_, &removed);
  cache_.release(removed.table);
  sequences_.erase(sequence);
}

bool Scheduler::idle() const { return sequences_.empty(); }

const StepPlan& Scheduler::plan() {
  ++step_;
  plan_.tokens.clear();
  plan_.spans.clear();
  plan_.lists.clear();
  plan_.blocks.clear();
  work_ = {};

  make_room();
  decodes_.clear();
  prefills_.clear();
  for (Sequence* sequence : running_) (sequence->decoding() ? decodes_ : prefills_).push_back(sequence);
  std::ranges::sort(prefills_, DueFirst());

  // Decodes that fill the batch would shut prompts out, so an overdue one gets every other step.
  prefill_went_first_ = !prefill_went_first_ && std::ssize(decodes_) >= max_batch_tokens_ && prompt_is_overdue();
  if (prefill_went_first_) {
    plan_prefills(kMixedStepSeconds);
    plan_decodes();
  } else {
    plan_decodes();
    plan_prefills(decodes_.empty() ? kPrefillStepSeconds : std::max(kMixedStepSeconds, 2 * cost_.seconds(work_)));
  }
  BRAID_CHECK(!plan_.spans.empty() || idle());
  rows_planned_ += std::ssize(plan_.tokens);
  return plan_;
}

void Scheduler::record(const StepResult& result, double elapsed_seconds) {
  BRAID_CHECK(result.spans.size() == plan_.spans.size());
  for (std::size_t index = 0; index < plan_.spans.size(); ++index) {
    if (result.spans[index].non_finite) continue;
    const Span& span = plan_.spans[index];
    Sequence& sequence = sequences_.at(span.sequence);
    sequence.computed_tokens += span.token_count;
    sequence.scored_rows += span.score_end - span.score_begin;
    if (span.samples) sequence.tokens.push_back(result.spans[index].sampled.value().token);
  }
  cost_.observe(work_, elapsed_seconds);
}

SchedulerStats Scheduler::stats() const {
  return {.waiting = std::ssize(waiting_),
          .running = std::ssize(running_),
          .free_blocks = cache_.free_blocks(),
          .total_blocks = cache_.total_blocks(),
          .preemptions = preemptions_};
}

// Gives each running sequence room for its newest token, oldest first and at the cost of the youngest.
void Scheduler::make_room() {
  for (std::size_t index = 0; index < running_.size();) {
    Sequence& sequence = *running_[index];
    if (cache_.reserve(sequence.table, sequence.token_count())) {
      ++index;
    } else {
      preempt_youngest();
    }
  }
}

// It keeps its tokens and its place in the queue, and will read them all again as a prompt.
void Scheduler::preempt_youngest() {
  Sequence* youngest = running_.back();
  running_.pop_back();
  cache_.release(youngest->table);
  youngest->computed_tokens = 0;
  youngest->was_preempted = true;
  waiting_.insert(youngest);
  ++preemptions_;
}

// The others go on growing while its prompt is read. If that would push it out again, its work would be wasted.
bool Scheduler::has_room_for(const Sequence& newcomer) const {
  if (running_.empty()) return true;
  if (std::ssize(running_) >= kMaxRunningSequences) return false;
  const auto blocks_to_grow = [this](const Sequence& sequence, std::int64_t tokens) {
    return cache_.missing_blocks(sequence.table, std::min(sequence.token_count() + tokens, sequence.max_tokens));
  };
  const int headroom_tokens =
      std::max(kHeadroomTokens, newcomer.was_preempted ? newcomer.token_count() / kComebackDivisor : 0);
  // A step has time for about as many prompt tokens as decodes.
  const int reading_steps = newcomer.token_count() / std::max(kMinPrefillTokens, static_cast<int>(running_.size()));
  std::int64_t needed = blocks_to_grow(newcomer, headroom_tokens);
  for (const Sequence* other : running_) needed += blocks_to_grow(*other, reading_steps + headroom_tokens);
  return needed <= cache_.free_blocks();
}

bool Scheduler::try_admit(Sequence& sequence) {
  if (!has_room_for(sequence) || !cache_.reserve(sequence.table, sequence.token_count())) return false;
  waiting_.erase(&sequence);
  running_.insert(std::ranges::upper_bound(running_, sequence.arrival, {}, &Sequence::arrival), &sequence);
  return true;
}

bool Scheduler::prompt_is_overdue() const {
  return (!prefills_.empty() && prefills_.front()->due_row <= rows_planned_) ||
         (!waiting_.empty() && (*waiting_.begin())->due_row <= rows_planned_);
}

void Scheduler::plan_decodes() {
  if (std::ssize(decodes_) > free_rows()) {  // they take turns
    std::ranges::sort(decodes_, {}, [](const Sequence* next) { return std::pair(next->last_step, next->arrival); });
    decodes_.resize(free_rows());
  }
  for (Sequence* sequence : decodes_) plan_span(*sequence, 1);
}

// Merges the prompts that have begun with those that wait, by when they are due. Nobody is admitted past a waiting
// sequence that does not fit: the arena drains for it.
void Scheduler::plan_prefills(double budget_seconds) {
  auto begun = prefills_.begin();
  bool admitting = true;
  int owed_tokens = kMinPrefillTokens;
  while (free_rows() > 0) {
    const bool is_newcomer =
        admitting && !waiting_.empty() && (begun == prefills_.end() || DueFirst()(*waiting_.begin(), *begun));
    if (!is_newcomer && begun == prefills_.end()) return;
    Sequence& next = is_newcomer ? **waiting_.begin() : **begun++;

    const int count =
        std::min({std::max(affordable_tokens(next, budget_seconds), owed_tokens), next.pending_tokens(), free_rows()});
    if (count == 0) return;
    if (is_newcomer && !try_admit(next)) {
      admitting = false;
      continue;
    }
    plan_span(next, count);
    if (count < next.pending_tokens()) return;
    owed_tokens -= count;
  }
}

// The most tokens of `sequence` that keep the step within the budget.
int Scheduler::affordable_tokens(const Sequence& sequence, double budget_seconds) const {
  int low = 0;
  int high = std::min(sequence.pending_tokens(), free_rows());
  while (low < high) {
    const int middle = high - (high - low) / 2;
    if (cost_.seconds(work_.with(sequence.next_span(middle))) <= budget_seconds) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

void Scheduler::plan_span(Sequence& sequence, int count) {
  Span& span = plan_.spans.emplace_back(sequence.next_span(count));
  span.first_row = static_cast<int>(plan_.tokens.size());
  span.first_list = static_cast<int>(plan_.lists.size());
  const auto first_token = sequence.tokens.begin() + span.cache_index;
  plan_.tokens.insert(plan_.tokens.end(), first_token, first_token + count);
  for (int group = 0; group < cache_.group_count(); ++group) {
    const std::span<const BlockId> blocks = cache_.blocks(sequence.table, group, span.cache_index + count);
    plan_.lists.push_back({static_cast<int>(plan_.blocks.size()), static_cast<int>(blocks.size())});
    plan_.blocks.insert(plan_.blocks.end(), blocks.begin(), blocks.end());
  }
  sequence.last_step = step_;
  work_ = work_.with(span);
}

int Scheduler::free_rows() const { return max_batch_tokens_ - static_cast<int>(plan_.tokens.size()); }

}  // namespace braid
