// A sequence's tokens to the pieces of its reply, as they arrive, in whole characters.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "text/reply/reply_parser.h"
#include "text/stream_decoder.h"
#include "text/tokenizer.h"

namespace braid {

// By default a reply is all text.
struct ReplyRules {
  ReplyPhase start = ReplyPhase::kAnswer;
  std::vector<TokenId> think_open, think_close;  // how the tokenizer spells those tags
  CallRules calls;
  bool shows_special_tokens = false;
  ThinkFormat think;
  std::vector<TokenId> final_header;  // among channels, all between the reasoning's closing tag and the answer

  // Where a tag has a token of its own, the same letters in other tokens are a quotation.
  bool may_hold_tags(TokenId token, const Tokenizer& tokenizer) const;
  // Empty for a special token, unless those are shown or it is one of a call's tags.
  std::string_view bytes_of(TokenId token, const Tokenizer& tokenizer) const;
  // The same, but a tag that `splitter` now waits for counts too.
  std::string_view bytes_of(TokenId token, const Tokenizer& tokenizer, const ReasoningSplitter& splitter) const;
};

class ReplyReader {
 public:
  // The tokenizer and the rules outlive it.
  ReplyReader(const Tokenizer& tokenizer, const ReplyRules& rules, std::span<const std::string> stop_strings)
      : tokenizer_(tokenizer), rules_(rules), parser_(rules.start, rules.calls, stop_strings, rules.think) {}

  // Adds what is now certain. Returns whether the token is one of the reasoning, between the tags.
  bool push(TokenId token, Pieces& pieces);
  // Adds what was held back.
  void finish(Ending ending, Pieces& pieces);
  void enable_stops(bool are_enabled) { parser_.enable_stops(are_enabled); }
  const ReplyParser& parser() const { return parser_; }

 private:
  const Tokenizer& tokenizer_;
  const ReplyRules& rules_;
  ReplyParser parser_;
  StreamDecoder decoder_;
};

}  // namespace braid
