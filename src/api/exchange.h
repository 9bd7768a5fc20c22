// One generation in flight: the engine's output on one side, and the bytes of a reply on the other.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/generation.h"
#include "api/response.h"
#include "engine/engine.h"

namespace braid::api {

// So many choices of one request are in the engine at once, so that a long list of prompts shuts nobody out.
inline constexpr int kWindowChoices = 64;
// The most logprobs that one request may ask for over its prompts.
inline constexpr std::int64_t kMaxPromptLogprobs = 1 << 21;

// One thread uses it at a time. Destroying it cancels what is unfinished.
class Exchange {
 public:
  // Checks every prompt, and submits the first few. `notify` is called on the step loop's thread when poll() has
  // something to do: once, until the next poll().
  Exchange(Engine& engine, Generation generation, std::function<void()> notify);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  bool streams() const { return streams_; }
  // Whether poll() may take long, because one part can hold the logprobs of a whole prompt.
  bool is_heavy() const { return streams_ && options_.prompt_logprobs.has_value(); }
  // Takes in what has arrived. Returns the events to send, if it streams.
  std::string poll();
  bool finished() const { return unfinished_choices_ == 0 || failure_; }
  // Once it has finished, if it does not stream.
  Response whole();
  // For the log: "120 + 16 tokens, 96 cached", and why no more was.
  std::string summary() const;

 private:
  struct Mailbox;

  void submit_more();
  void cancel();

  Engine& engine_;
  std::vector<Prompt> prompts_;
  PromptShape shape_;  // of the first
  std::shared_ptr<const Json> chat_;
  std::string reply_;  // the text of the first choice of a chat
  SamplingOptions options_;
  bool streams_;
  std::unique_ptr<ReplyFormat> format_;
  std::shared_ptr<Mailbox> mailbox_;
  std::vector<SubmissionId> submissions_;
  std::vector<Output> choices_;  // if it does not stream
  int unfinished_choices_;
  bool opened_ = false;
  std::optional<Error> failure_;
  Usage usage_;
};

}  // namespace braid::api
