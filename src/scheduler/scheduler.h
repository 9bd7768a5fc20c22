// Decides what each step computes. Pure logic: it reads no clock and touches no model, thread or byte of the cache.
#pragma once

#include <cstdint>
#include <set>
#include <unordered_map>
#include <vector>

#include "cache/block_cache.h"
#include "plan/arena_layout.h"
#include "plan/step.h"
#include "scheduler/cost_model.h"
#include "scheduler/sequence.h"

namespace braid {

// More at once would lengthen every step, and add no throughput.
inline constexpr int kMaxRunningSequences = 256;

struct SchedulerStats {
  std::int64_t waiting = 0;  // sequences that hold no blocks
  std::int64_t running = 0;
  std::int64_t free_blocks = 0;
  std::int64_t total_blocks = 0;
  std::int64_t preemptions = 0;  // since the start
};

struct Arrival {
  SequenceId sequence{};
  std::vector<TokenId> prompt;
  int max_new_tokens = 1;     // the caller removes it when it has drawn so many, or sooner
  bool score_prompt = false;  // each prompt token but the first is then scored exactly once, in order
};

class Scheduler {
 public:
  Scheduler(const ArenaLayout& layout, std::int64_t block_count, int max_batch_tokens);

  // The caller sees to it that the sequence alone fits the arena for as long as it stays: see max_tokens_in().
  void add(Arrival arrival);
  // Forgets a sequence that has finished, failed or been cancelled, and frees its blocks.
  void remove(SequenceId sequence);
  bool idle() const;

  // The next step, valid until the next call. It has a span unless the scheduler is idle. Before the next plan, the
  // caller must record its result or remove all of its sequences.
  const StepPlan& plan();
  // Commits the last plan: each sampled token joins its sequence. Sequences with a void result must then be removed.
  void record(const StepResult& result, double elapsed_seconds);

  SchedulerStats stats() const;

 private:
  void make_room();
  void preempt_youngest();
  bool has_room_for(const Sequence& newcomer) const;
  bool try_admit(Sequence& sequence);

  bool prompt_is_overdue() const;
  void plan_decodes();
  void plan_prefills(double budget_seconds);
  int affordable_tokens(const Sequence& sequence, double budget_seconds) const;
  void plan_span(Sequence& sequence, int count);
  int free_rows() const;

  BlockCache cache_;
  CostModel cost_;
  int max_batch_tokens_;

  std::unordered_map<SequenceId, Sequence> sequences_;
  std::set<Sequence*, DueFirst> waiting_;
  std::vector<Sequence*> running_;  // oldest first
  std::uint64_t arrivals_ = 0;
  std::int64_t preemptions_ = 0;
  std::int64_t rows_planned_ = 0;  // the clock by which prompts age: it runs alike on every model and machine

  // The step that was planned last.
  std::uint64_t step_ = 0;
  std::vector<Sequence*> decodes_;
  std::vector<Sequence*> prefills_;
  bool prefill_went_first_ = false;
  StepPlan plan_;
  StepWork work_;
};

}  // namespace braid
