// What a protocol makes of a body: a request, and the format of its reply.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/response.h"
#include "request/defaults.h"
#include "request/prepare.h"

namespace braid::api {

// What the command line says about every request.
struct ApiSettings : request::Defaults {
  std::string reasoning_field;  // if empty, the one that the client reads
};

// What a request is read against.
struct Context {
  const Engine& engine;
  const std::string& model;  // the name that replies carry, which is the adapter's if there is one
  const ApiSettings& settings;
  Pictures pictures;  // of the request's images
  std::string_view user_agent;
};

struct Usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;  // of those
  std::int64_t completion_tokens = 0;
  std::int64_t reasoning_tokens = 0;  // of those
  std::int64_t accepted_drafts = 0;
  std::int64_t rejected_drafts = 0;
  std::chrono::nanoseconds prompt_time{};  // up to the first part
  std::chrono::nanoseconds answer_time{};  // from then to the latest
};

// Writes one reply. A Part's index counts through the choices of all prompts. One thread uses it at a time.
class ReplyFormat {
 public:
  virtual ~ReplyFormat() = default;

  // Whether each choice repeats its prompt, as text or as tokens.
  virtual bool repeats_prompts() const { return false; }
  // Called once, before any below.
  virtual void begin(const request::Job& /*job*/) {}
  // Sees each part first. It may shorten its text, and end its choice by giving it a finish reason.
  virtual void review(Part& /*part*/, const Usage& /*usage*/) {}
  virtual std::string whole(std::span<const Part> choices, const Usage& usage) = 0;

  // A stream's events: the first, those of each part, one for a silence, and the last.
  virtual std::string_view stream_type() const { return kEventStreamType; }
  virtual std::string opening(const Usage& /*usage*/) { return {}; }
  virtual std::string events(const Part& /*part*/) { return {}; }
  virtual std::string keep_alive() { return std::string(kKeepAliveComment); }
  virtual std::string closing(const Usage& /*usage*/) { return {}; }
  virtual std::string failure(const Error& /*error*/) { return {}; }
};

struct Generation {
  request::Request request;
  bool streams = false;
  Protocol protocol = Protocol::kOpenAi;
  std::unique_ptr<ReplyFormat> format;
};

// All of a chat completion but its logprobs and its format. The other protocols are first put in this form. Throws
// kInvalidArgument.
Generation read_chat(Json chat, const Context& context);

}  // namespace braid::api
