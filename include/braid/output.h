// What a request gives back.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "braid/options.h"

namespace braid {

enum class FinishReason { kStop, kLength, kCancelled, kError };

// "stop", "length", "cancelled" or "error".
std::string_view to_string(FinishReason reason);

struct Candidate {
  TokenId token = 0;
  float logprob = 0;
  bool operator==(const Candidate&) const = default;
};

// The model's own log-probabilities at one position, before any sampling setting.
struct TokenLogprobs {
  TokenId token = 0;
  float logprob = 0;
  std::vector<Candidate> top;  // likeliest first
  bool operator==(const TokenLogprobs&) const = default;
};

// One choice of a request: all of it, or in a stream the part that is new.
struct Output {
  int index = 0;                               // which of the request's `n` choices
  std::vector<TokenId> token_ids;              // with the token that ended the choice
  std::string text;                            // valid UTF-8, without special tokens or the stop string
  std::vector<TokenLogprobs> logprobs;         // one for each of `token_ids`, if asked for
  std::vector<TokenLogprobs> prompt_logprobs;  // from the prompt's second token on; whole, in a choice's first part
  std::optional<FinishReason> finish_reason;   // set in a choice's last part
  std::string error;                           // why, if `finish_reason` is kError
  int cached_tokens = 0;                       // of the prompt, which were not computed; in a choice's last part

  // Adds a later part of the same choice.
  void append(const Output& part);
};

}  // namespace braid
