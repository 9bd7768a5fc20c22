#include "api/exchange.h"

#include <mutex>
#include <utility>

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
      streams_(generation.streams),
      format_(std::move(generation.format)),
      mailbox_(std::make_shared<Mailbox>()),
      unfinished_choices_(static_cast<int>(generation.prompts.size()) * generation.options.n) {
  for (const std::vector<TokenId>& prompt : generation.prompts) engine.check(prompt, generation.options);
  mailbox_->notify = std::move(notify);
  if (!streams_) choices_.resize(unfinished_choices_);
  try {
    for (std::vector<TokenId>& prompt : generation.prompts) {
      const int first_index = static_cast<int>(submissions_.size()) * generation.options.n;
      usage_.prompt_tokens += std::ssize(prompt);
      submissions_.push_back(
          engine.submit(std::move(prompt), generation.options, [mailbox = mailbox_, first_index](Output part) {
            part.index += first_index;
            mailbox->post(std::move(part));
          }));
    }
  } catch (...) {
    cancel();
    throw;
  }
}

Exchange::~Exchange() { cancel(); }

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
  for (const Output& part : parts) {
    // Whoever cancels a request has stopped listening to it, unless that was the engine.
    if (part.finish_reason == FinishReason::kCancelled)
      failure_.emplace(ErrorKind::kUnavailable, "the server is stopping");
    if (part.finish_reason == FinishReason::kError) failure_.emplace(ErrorKind::kSystem, part.error);
    if (failure_) return streams_ ? events + format_->failure(*failure_) : "";
    usage_.completion_tokens += std::ssize(part.token_ids);
    if (part.finish_reason) --unfinished_choices_;
    if (streams_) {
      events += format_->events(part);
    } else {
      choices_[part.index].append(part);
    }
  }
  return streams_ && finished() ? events + format_->closing(usage_) : events;
}

Response Exchange::whole() {
  return failure_ ? error_response(*failure_) : Response{200, format_->whole(choices_, usage_)};
}

}  // namespace braid::api
