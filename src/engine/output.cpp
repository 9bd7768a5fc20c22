#include "braid/output.h"

namespace braid {

std::string_view to_string(FinishReason reason) {
  switch (reason) {
    case FinishReason::kStop:
      return "stop";
    case FinishReason::kLength:
      return "length";
    case FinishReason::kCancelled:
      return "cancelled";
    case FinishReason::kError:
      break;
  }
  return "error";
}

void Output::append(const Output& part) {
  index = part.index;
  token_ids.insert(token_ids.end(), part.token_ids.begin(), part.token_ids.end());
  text += part.text;
  logprobs.insert(logprobs.end(), part.logprobs.begin(), part.logprobs.end());
  prompt_logprobs.insert(prompt_logprobs.end(), part.prompt_logprobs.begin(), part.prompt_logprobs.end());
  if (part.finish_reason) finish_reason = part.finish_reason;
  error += part.error;
  cached_tokens += part.cached_tokens;
}

}  // namespace braid
