// Carries requests through the scheduler and the executor, a step at a time, and turns their tokens into output.
// One thread uses it.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/engine.h"
#include "grammar/guide.h"
#include "scheduler/scheduler.h"

namespace braid {

struct Delivery {
  SubmissionId submission{};
  Part part;
};

class Stepper {
 public:
  // The parts outlive it. `on_disk_news` is called on another thread, when it is time for hear_disk().
  Stepper(const EngineParts& parts, std::function<void()> on_disk_news);

  void add(SubmissionId submission, Request request);
  void cancel(SubmissionId submission);  // harmless if it has ended
  void cancel_all();
  void read_when_idle(Arrival arrival) { scheduler_.read_when_idle(std::move(arrival)); }
  // Decides, executes and records one step. False if there is nothing more to do until somebody calls another member.
  bool step();
  void hear_disk() { scheduler_.hear(disk_->take_news()); }
  // The last call, after cancel_all(). It waits for the disk.
  void store_cache();

  // The output since the last call, in order.
  std::vector<Delivery> take_deliveries();
  EngineStats stats() const { return {scheduler_.stats(), metrics_}; }

 private:
  enum class Stage { kHeld, kScheduled, kEnded };

  struct Choice {
    int index = 0;
    Stage stage = Stage::kHeld;
    int new_tokens = 0;
    std::chrono::steady_clock::time_point last_token;
    std::unique_ptr<ReplyReader> reader;  // made when the executor opens its sequence
    std::shared_ptr<Guide> guide;         // null if nothing steers it
  };

  // One choice scores the prompt for all, and the others are held until it has.
  struct Job {
    SubmissionId submission{};
    Request request;
    std::vector<Choice> choices;
    int unfinished_choices = 0;
    std::vector<TokenLogprobs> prompt_scores;

    bool needs_scores() const;
  };

  struct Owner {
    Job& job;
    Choice& choice;
  };

  Owner owner_of(SequenceId sequence);
  void advance(Job& job);
  std::optional<StepResult> execute(const StepPlan& plan);
  void open(SequenceId sequence);
  void accept(SequenceId sequence, SpanResult result);
  void accept_token(Job& job, Choice& choice, TokenLogprobs sampled);
  void fail_sequence(SequenceId sequence, const std::string& reason);
  void close(const Job& job, Choice& choice, Part& part);
  void emit(Job& job, Choice& choice, Part part);

  Scheduler scheduler_;
  Executor& executor_;
  DiskCache* disk_;
  std::int64_t turn_blocks_;  // made ready while idle
  const Tokenizer& tokenizer_;
  std::vector<TokenId> eos_tokens_;
  std::unordered_map<SubmissionId, Job> jobs_;
  std::vector<Delivery> deliveries_;
  RequestMetrics metrics_;
};

}  // namespace braid
