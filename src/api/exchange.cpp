#include "api/exchange.h"

#include <mutex>
#include <utility>

#include "base/error.h"

namespace braid::api {

struct Exchange::Mailbox {
  void post(Output part) {
    const std::scoped_lock lock(mutex);
    parts.push_back(std::move(part));
    if (parts.size() == 1 && notify) notify();
  }

  std::mutex mutex;
  std::vector<Output> parts;
  std::function<void()> notify;  // empty once nobody listens
};

Exchange::Exchange(Engine& engine, Generation generation, std::function<void()> notify)
    : engine_(engine),
      prompts_(std::move(generation.prompts)),
      options_(std::move(generation.options)),
      streams_(generation.streams),
      format_(std::move(generation.format)),
      mailbox_(std::make_shared<Mailbox>()),
      unfinished_choices_(static_cast<int>(prompts_.size()) * options_.n) {
  for (const std::vector<TokenId>& prompt : prompts_) {
    engine.check(prompt, {.max_new_tokens = options_.max_new_tokens});
    usage_.prompt_tokens += std::ssize(prompt);
  }
  const std::int64_t scores = usage_.prompt_tokens * options_.n * (options_.prompt_logprobs.value_or(-1) + 1);
  if (scores > kMaxPromptLogprobs)
    fail_field("logprobs", "with 'echo' may ask for {} values in all, found {}", kMaxPromptLogprobs, scores);
  mailbox_->notify = std::move(notify);
  if (!streams_) choices_.resize(unfinished_choices_);
  try {
    submit_more();
  } catch (...) {
    cancel();
    throw;
  }
}

Exchange::~Exchange() { cancel(); }

void Exchange::submit_more() {
  while (submissions_.size() < prompts_.size()) {
    const int first_index = static_cast<int>(submissions_.size()) * options_.n;
    const int running = first_index - (static_cast<int>(prompts_.size()) * options_.n - unfinished_choices_);
    if (running > 0 && running + options_.n > kWindowChoices) return;
    submissions_.push_back(engine_.submit(std::move(prompts_[submissions_.size()]), options_,
                                          [mailbox = mailbox_, first_index](Output part) {
                                            part.index += first_index;
                                            mailbox->post(std::move(part));
                                          }));
  }
}

void Exchange::cancel() {
  for (const SubmissionId submission : submissions_) engine_.cancel(submission);
  const std::scoped_lock lock(mailbox_->mutex);
  mailbox_->notify = nullptr;
}

std::string Exchange::poll() {
  if (finished()) return {};
  std::vector<Output> parts;
  {
    const std::scoped_lock lock(mailbox_->mutex);
    parts.swap(mailbox_->parts);
  }
  std::string events = streams_ && !std::exchange(opened_, true) ? format_->opening() : "";
  try {
    for (const Output& part : parts) {
      // Whoever cancels a request has stopped listening to it, unless that was the engine.
      if (part.finish_reason == FinishReason::kCancelled) fail(ErrorKind::kUnavailable, "the server is stopping");
      if (part.finish_reason == FinishReason::kError) throw Error(ErrorKind::kSystem, part.error);
      usage_.completion_tokens += std::ssize(part.token_ids);
      if (part.finish_reason) --unfinished_choices_;
      if (streams_) {
        events += format_->events(part);
      } else {
        choices_[part.index].append(part);
      }
    }
    submit_more();
  } catch (const Error& error) {
    failure_ = error;
    return streams_ ? events + format_->failure(error) : "";
  }
  return streams_ && finished() ? events + format_->closing(usage_) : events;
}

Response Exchange::whole() {
  return failure_ ? error_response(*failure_) : Response{200, format_->whole(choices_, usage_)};
}

}  // namespace braid::api
