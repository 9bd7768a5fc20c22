#include "engine/stepper.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace braid {
namespace {

// A sequence's id is its submission's, and then its choice's index as a last digit in base kMaxChoices.
SequenceId sequence_of(SubmissionId submission, int choice) {
  return SequenceId{static_cast<std::uint64_t>(submission) * kMaxChoices + choice};
}

}  // namespace

Stepper::Stepper(Scheduler scheduler, Executor& executor, const Tokenizer& tokenizer, std::vector<TokenId> eos_tokens)
    : scheduler_(std::move(scheduler)),
      executor_(executor),
      tokenizer_(tokenizer),
      eos_tokens_(std::move(eos_tokens)) {}

void Stepper::add(SubmissionId submission, Request request) {
  Job& job = jobs_[submission];
  job.submission = submission;
  job.unfinished_choices = request.choice_count;
  for (int index = 0; index < request.choice_count; ++index) job.choices.push_back({.index = index});
  job.request = std::move(request);
  advance(job);
}

void Stepper::cancel(SubmissionId submission) {
  const auto found = jobs_.find(submission);
  if (found == jobs_.end()) return;
  Job& job = found->second;
  for (Choice& choice : job.choices) {
    if (choice.stage != Stage::kEnded) emit(job, choice, {.finish_reason = FinishReason::kCancelled});
  }
  jobs_.erase(found);
}

void Stepper::cancel_all() {
  while (!jobs_.empty()) cancel(jobs_.begin()->first);
}

void Stepper::step() {
  if (scheduler_.idle()) return;
  const StepPlan& plan = scheduler_.plan();
  const auto start = std::chrono::steady_clock::now();
  std::optional<StepResult> result = execute(plan);
  if (!result) return;
  scheduler_.record(*result, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  for (std::size_t index = 0; index < plan.spans.size(); ++index) {
    accept(plan.spans[index].sequence, std::move(result->spans[index]));
  }
}

std::vector<Delivery> Stepper::take_deliveries() { return std::exchange(deliveries_, {}); }

bool Stepper::Job::needs_scores() const {
  return request.settings.prompt_logprobs && prompt_scores.size() + 1 < request.prompt.size();
}

Stepper::Owner Stepper::owner_of(SequenceId sequence) {
  const auto number = static_cast<std::uint64_t>(sequence);
  Job& job = jobs_.at(SubmissionId{number / kMaxChoices});
  return {job, job.choices[number % kMaxChoices]};
}

// Starts the choices that can start, and forgets the job once all have ended.
void Stepper::advance(Job& job) {
  const bool scoring = job.needs_scores();
  for (Choice& choice : job.choices) {
    if (choice.stage == Stage::kHeld && !scoring && job.request.max_new_tokens == 0) {
      emit(job, choice, {.finish_reason = FinishReason::kLength});
    } else if (choice.stage == Stage::kHeld) {
      if (scoring) job.prompt_scores.clear();  // of a choice that failed part of the way
      scheduler_.add({.sequence = sequence_of(job.submission, choice.index),
                      .prompt = job.request.prompt,
                      .max_new_tokens = std::max(job.request.max_new_tokens, 1),  // a prompt's last row always draws
                      .score_prompt = scoring});
      choice.stage = Stage::kScheduled;
    }
    if (scoring && choice.stage == Stage::kScheduled) break;
  }
  if (job.unfinished_choices == 0) jobs_.erase(SubmissionId{job.submission});
}

// Empty if the step failed, and with it each of its sequences.
std::optional<StepResult> Stepper::execute(const StepPlan& plan) {
  std::string reason;
  try {
    for (const Span& span : plan.spans) {
      const auto [job, choice] = owner_of(span.sequence);
      if (choice.text) continue;
      auto text = std::make_unique<TextStream>(tokenizer_, job.request.stop);
      executor_.open(span.sequence, job.request.settings_of(choice.index), job.request.prompt);
      choice.text = std::move(text);
    }
    return executor_.run(plan);
  } catch (const std::exception& error) {
    reason = fmt::format("a step of the model failed: {}", printable(error.what(), 400));
  }
  log(LogLevel::kError, "{}", reason);
  for (const Span& span : plan.spans) fail_sequence(span.sequence, reason);
  return std::nullopt;
}

void Stepper::accept(SequenceId sequence, SpanResult result) {
  if (result.non_finite) {
    fail_sequence(sequence, "the model gave logits that are not finite; its weights may be damaged");
    return;
  }
  const auto [job, choice] = owner_of(sequence);
  std::ranges::move(result.scores, std::back_inserter(job.prompt_scores));
  if (result.sampled && job.request.max_new_tokens == 0) {
    emit(job, choice, {.finish_reason = FinishReason::kLength});
  } else if (result.sampled) {
    accept_token(job, choice, std::move(*result.sampled));
  }
  advance(job);
}

void Stepper::accept_token(Job& job, Choice& choice, TokenLogprobs sampled) {
  const Request& request = job.request;
  Output part{.token_ids = {sampled.token}};
  const bool is_eos = !request.ignore_eos && std::ranges::find(eos_tokens_, sampled.token) != eos_tokens_.end();
  if (!is_eos) part.text = choice.text->push(sampled.token);
  if (request.settings.logprobs) part.logprobs.push_back(std::move(sampled));

  if (is_eos || choice.text->stopped()) {
    part.finish_reason = FinishReason::kStop;
  } else if (choice.new_tokens + 1 == request.max_new_tokens) {
    part.finish_reason = FinishReason::kLength;
  }
  emit(job, choice, std::move(part));
  ++choice.new_tokens;
}

void Stepper::fail_sequence(SequenceId sequence, const std::string& reason) {
  const auto [job, choice] = owner_of(sequence);
  emit(job, choice, {.finish_reason = FinishReason::kError, .error = reason});
  advance(job);
}

// Every part leaves through here. One with a finish reason also gives back all that its choice holds.
void Stepper::emit(Job& job, Choice& choice, Output part) {
  BRAID_CHECK(choice.stage != Stage::kEnded);
  part.index = choice.index;
  if (choice.new_tokens == 0 && !job.needs_scores()) part.prompt_logprobs = job.prompt_scores;
  if (part.finish_reason) {
    const SequenceId sequence = sequence_of(job.submission, choice.index);
    if (choice.text) {
      part.text += choice.text->finish();
      choice.text.reset();
      executor_.close(sequence);
    }
    if (choice.stage == Stage::kScheduled) scheduler_.remove(sequence);
    choice.stage = Stage::kEnded;
    --job.unfinished_choices;
  }
  deliveries_.push_back({job.submission, std::move(part)});
}

}  // namespace braid
