#include "api/exchange.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "api/metrics.h"
#include "base/error.h"

namespace braid::api {

struct Exchange::Mailbox {
  void post(Output part) {
    const std::scoped_lock lock(mutex);
    parts.push_back(std::move(part));
    if (parts.size() == 1 && notify) notify();
  }

  void report(std::size_t prompt, const CacheReport& news) {
    const std::scoped_lock lock(mutex);
    reports[prompt] = news;
  }

  std::mutex mutex;
  std::vector<CacheReport> reports;  // of each prompt
  std::vector<Output> parts;
  std::function<void()> notify;  // empty once nobody listens
};

Exchange::Exchange(Engine& engine, Generation generation, std::function<void()> notify)
    : engine_(engine),
      prompts_(std::move(generation.prompts)),
      shape_(prompts_.front().shape),
      chat_(std::move(generation.chat)),
      options_(std::move(generation.options)),
      streams_(generation.streams),
      format_(std::move(generation.format)),
      mailbox_(std::make_shared<Mailbox>()),
      unfinished_choices_(static_cast<int>(prompts_.size()) * options_.n) {
  for (const Prompt& prompt : prompts_) {
    engine.check(prompt.tokens, {.max_new_tokens = options_.max_new_tokens});
    usage_.prompt_tokens += std::ssize(prompt.tokens);
  }
  const std::int64_t scores = usage_.prompt_tokens * options_.n * (options_.prompt_logprobs.value_or(-1) + 1);
  if (scores > kMaxPromptLogprobs)
    fail_field("logprobs", "with 'echo' may ask for {} values in all, found {}", kMaxPromptLogprobs, scores);
  mailbox_->notify = std::move(notify);
  mailbox_->reports.resize(prompts_.size());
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
    submissions_.push_back(engine_.submit(
        std::move(prompts_[submissions_.size()]), options_,
        [mailbox = mailbox_, first_index](Output part) {
          part.index += first_index;
          mailbox->post(std::move(part));
        },
        [mailbox = mailbox_, prompt = submissions_.size()](const CacheReport& report) {
          mailbox->report(prompt, report);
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
      if (part.index % options_.n == 0) usage_.cached_tokens += part.cached_tokens;
      if (chat_ && part.index == 0) reply_ += part.text;
      if (part.finish_reason) --unfinished_choices_;
      if (streams_) {
        events += format_->events(part);
      } else {
        choices_[part.index].append(part);
      }
    }
    submit_more();
    // Of several answers, nobody knows which will be kept.
    if (finished() && chat_ && options_.n == 1)
      engine_.prepare_next_turn(std::move(chat_), std::move(reply_), options_.cache_salt);
  } catch (const Error& error) {
    failure_ = error;
    return streams_ ? events + format_->failure(error) : "";
  }
  return streams_ && finished() ? events + format_->closing(usage_) : events;
}

std::string Exchange::summary() const {
  const std::scoped_lock lock(mailbox_->mutex);
  const std::vector<CacheReport>& reports = mailbox_->reports;
  std::int64_t cached_tokens = 0;
  for (const CacheReport& report : reports) cached_tokens += report.cached_tokens;
  const auto miss =
      std::ranges::find_if(reports, [](const CacheReport& report) { return report.reason != MissReason::kNone; });
  return fmt::format("{} + {} tokens, {} cached{}", usage_.prompt_tokens, usage_.completion_tokens, cached_tokens,
                     miss == reports.end() ? "" : fmt::format(" (miss: {})", describe_miss(*miss, shape_)));
}

Response Exchange::whole() {
  return failure_ ? error_response(*failure_) : Response{200, format_->whole(choices_, usage_)};
}

}  // namespace braid::api
