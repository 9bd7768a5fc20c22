// The one request that every protocol is translated to, and what a protocol must do to answer it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "braid/error.h"
#include "braid/output.h"
#include "engine/prompt.h"

namespace braid::api {

struct Usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;  // of those
  std::int64_t completion_tokens = 0;
};

// Writes one reply. An Output's index counts through the choices of all prompts. One thread uses it at a time.
class ReplyFormat {
 public:
  virtual ~ReplyFormat() = default;

  virtual std::string whole(std::span<const Output> choices, const Usage& usage) = 0;

  // Server-sent events: the first, those of each part, and the last.
  virtual std::string opening() = 0;
  virtual std::string events(const Output& part) = 0;
  virtual std::string closing(const Usage& usage) = 0;
  virtual std::string failure(const Error& error) = 0;
};

struct Generation {
  std::vector<Prompt> prompts;
  SamplingOptions options;
  bool streams = false;
  std::unique_ptr<ReplyFormat> format;
  std::shared_ptr<const Json> chat;  // in OpenAI's form, if the prompt is one
};

}  // namespace braid::api
