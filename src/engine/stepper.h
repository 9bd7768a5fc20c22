// Carries requests through the scheduler and the executor, a step at a time, and turns their tokens into output.
// One thread uses it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/request.h"
#include "plan/executor.h"
#include "scheduler/scheduler.h"
#include "text/text_stream.h"

namespace braid {

struct Delivery {
  SubmissionId submission{};
  Output part;
};

class Stepper {
 public:
  // The executor and the tokenizer outlive it.
  Stepper(Scheduler scheduler, Executor& executor, const Tokenizer& tokenizer, std::vector<TokenId> eos_tokens);

  void add(SubmissionId submission, Request request);
  void cancel(SubmissionId submission);  // harmless if it has ended
  void cancel_all();
  // Decides, executes and records one step, unless there is nothing to do.
  void step();

  // The output since the last call, in order.
  std::vector<Delivery> take_deliveries();
  SchedulerStats stats() const { return scheduler_.stats(); }

 private:
  enum class Stage { kHeld, kScheduled, kEnded };

  struct Choice {
    int index = 0;
    Stage stage = Stage::kHeld;
    int new_tokens = 0;
    std::unique_ptr<TextStream> text;  // made when the executor opens its sequence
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
  void accept(SequenceId sequence, SpanResult result);
  void accept_token(Job& job, Choice& choice, TokenLogprobs sampled);
  void fail_sequence(SequenceId sequence, const std::string& reason);
  void emit(Job& job, Choice& choice, Output part);

  Scheduler scheduler_;
  Executor& executor_;
  const Tokenizer& tokenizer_;
  std::vector<TokenId> eos_tokens_;
  std::unordered_map<SubmissionId, Job> jobs_;
  std::vector<Delivery> deliveries_;
};

}  // namespace braid
