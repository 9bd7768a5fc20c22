#include "text/reply/reply_reader.h"

#include <utility>

#include "base/utf8.h"

namespace braid {

bool ReplyRules::may_hold_tags(TokenId token) const {
  if (think_open.size() != 1 || think_close.size() != 1) return true;
  return token == think_open.front() || token == think_close.front();
}

std::string_view ReplyRules::bytes_of(TokenId token, const Tokenizer& tokenizer) const {
  const std::string_view bytes = tokenizer.bytes_of(token);
  const bool is_tag = (start != ReplyPhase::kAnswer && (bytes == kThinkOpen || bytes == kThinkClose)) ||
                      (calls.tools && (bytes == kCallOpen || bytes == kCallClose));
  return tokenizer.is_special(token) && !is_tag ? "" : bytes;
}

bool ReplyReader::push(TokenId token, Pieces& pieces) {
  unfinished_ += rules_.bytes_of(token, tokenizer_);
  std::string text;
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const Utf8Char next = first_char(rest);
    if (next.status == Utf8Status::kIncomplete) break;
    append_utf8(text, next.code);
    rest.remove_prefix(next.bytes);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  const bool was_reasoning = parser_.phase() == ReplyPhase::kReasoning;
  parser_.push(text, rules_.may_hold_tags(token), pieces);
  return was_reasoning && parser_.phase() == ReplyPhase::kReasoning;
}

void ReplyReader::finish(Ending ending, Pieces& pieces) {
  if (!unfinished_.empty()) parser_.push(repair_utf8(std::exchange(unfinished_, {})), false, pieces);
  parser_.finish(ending, pieces);
}

}  // namespace braid
