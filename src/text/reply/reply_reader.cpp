#include "text/reply/reply_reader.h"

namespace braid {

bool ReplyRules::may_hold_tags(TokenId token, const Tokenizer& tokenizer) const {
  if (think_open.size() != 1 || think_close.size() != 1) return true;
  return token == think_open.front() || token == think_close.front() ||
         (think.ends_at_call && tokenizer.bytes_of(token) == calls.format.open);
}

std::string_view ReplyRules::bytes_of(TokenId token, const Tokenizer& tokenizer) const {
  const std::string_view bytes = tokenizer.bytes_of(token);
  if (!tokenizer.is_special(token) || shows_special_tokens) return bytes;
  return calls.tools && calls.format.has_tag(bytes) ? bytes : "";
}

std::string_view ReplyRules::bytes_of(TokenId token, const Tokenizer& tokenizer,
                                      const ReasoningSplitter& splitter) const {
  const std::string_view bytes = tokenizer.bytes_of(token);
  return splitter.reads(bytes) ? bytes : bytes_of(token, tokenizer);
}

bool ReplyReader::push(TokenId token, Pieces& pieces) {
  const ReasoningSplitter& splitter = parser_.splitter();
  const std::string text =
      decoder_.push(rules_.bytes_of(token, tokenizer_, splitter), tokenizer_.is_fallback_byte(token));
  const bool was_reasoning = splitter.phase() == ReplyPhase::kReasoning;
  parser_.push(text, rules_.may_hold_tags(token, tokenizer_), pieces);
  return was_reasoning && splitter.phase() == ReplyPhase::kReasoning;
}

void ReplyReader::finish(Ending ending, Pieces& pieces) {
  if (const std::string rest = decoder_.finish(); !rest.empty()) parser_.push(rest, false, pieces);
  parser_.finish(ending, pieces);
}

}  // namespace braid
