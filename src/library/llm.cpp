#include "braid/llm.h"

#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/error.h"
#include "base/json.h"
#include "base/utf8.h"
#include "library/load.h"

namespace braid {
namespace {

// generate_batch() keeps so many choices in the engine: more than can run, and fewer than its queue takes.
constexpr int kBatchWindowChoices = 4096;

struct Mailbox {
  std::mutex mutex;
  std::condition_variable has_part;
  std::deque<Output> parts;
};

}  // namespace

struct Stream::State {
  ~State() { cancel(); }

  void cancel() const {
    if (const std::shared_ptr<Engine> living = engine.lock()) living->cancel(submission);
  }

  std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();
  std::weak_ptr<Engine> engine;
  SubmissionId submission{};
  int choices = 0;
  int finished_choices = 0;
};

Stream::Stream(std::unique_ptr<State> state) : state_(std::move(state)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

std::optional<Output> Stream::next() {
  Mailbox& mailbox = *state_->mailbox;
  std::unique_lock lock(mailbox.mutex);
  mailbox.has_part.wait(lock, [&] { return !mailbox.parts.empty() || state_->finished_choices == state_->choices; });
  if (mailbox.parts.empty()) return std::nullopt;
  Output part = std::move(mailbox.parts.front());
  mailbox.parts.pop_front();
  if (part.finish_reason && ++state_->finished_choices == state_->choices) mailbox.has_part.notify_all();
  return part;
}

std::vector<Output> Stream::wait() {
  std::vector<Output> choices(state_->choices);
  for (int index = 0; index < state_->choices; ++index) choices[index].index = index;
  while (const std::optional<Output> part = next()) choices[part->index].append(*part);
  return choices;
}

void Stream::cancel() { state_->cancel(); }

struct LLM::State : LoadedModel {};

LLM::LLM(std::unique_ptr<State> state) : state_(std::move(state)) {}
LLM::LLM(LLM&&) noexcept = default;
LLM& LLM::operator=(LLM&&) noexcept = default;
LLM::~LLM() = default;

LLM LLM::load(const std::string& model, const LoadOptions& options) {
  return LLM(std::make_unique<State>(State{load_model(model, options)}));
}

Tokens LLM::tokenize(std::string_view text) const { return state_->engine->tokenizer().encode(text, true); }

Tokens LLM::tokenize_chat(const std::vector<Message>& messages) const {
  Json list = Json::array();
  for (const Message& message : messages) {
    if (find_invalid_utf8(message.content) != std::string::npos) {
      fail_field(fmt::format("messages[{}].content", list.size()), "must be valid UTF-8");
    }
    list.push_back({{"role", message.role}, {"content", message.content}});
  }
  const RenderedChat chat = state_->engine->chat_format().render({{"messages", std::move(list)}});
  return state_->engine->tokenizer().encode(chat.text, false, chat.plain);
}

std::string LLM::detokenize(const Tokens& tokens) const { return state_->engine->tokenizer().decode(tokens, false); }

Stream LLM::add_request(Tokens prompt, const SamplingOptions& options) {
  auto stream = std::make_unique<Stream::State>();
  stream->submission = state_->engine->submit({std::move(prompt)}, options, [mailbox = stream->mailbox](Output part) {
    const std::scoped_lock lock(mailbox->mutex);
    mailbox->parts.push_back(std::move(part));
    mailbox->has_part.notify_one();
  });
  stream->engine = state_->engine;
  stream->choices = options.n;
  return Stream(std::move(stream));
}

std::vector<Output> LLM::generate_batch(const std::vector<Tokens>& prompts, const SamplingOptions& options) {
  check_options(options, state_->engine->vocab_size());
  std::vector<Output> outputs(prompts.size() * options.n);
  std::deque<std::pair<std::size_t, Stream>> running;
  const auto finish_oldest = [&] {
    std::ranges::move(running.front().second.wait(), &outputs[running.front().first * options.n]);
    running.pop_front();
  };
  for (std::size_t index = 0; index < prompts.size();) {
    try {
      if (std::ssize(running) * options.n >= kBatchWindowChoices) finish_oldest();
      running.emplace_back(index, add_request(prompts[index], options));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnavailable && !running.empty()) {
        finish_oldest();
        continue;
      }
      for (int choice = 0; choice < options.n; ++choice) {
        outputs[index * options.n + choice] = {
            .index = choice, .finish_reason = FinishReason::kError, .error = error.what()};
      }
    }
    ++index;
  }
  while (!running.empty()) finish_oldest();
  return outputs;
}

Cache& LLM::cache() { return *state_->cache; }

}  // namespace braid
