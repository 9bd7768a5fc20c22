// Which tokens keep a text valid UTF-8. XGrammar alone lets overlong forms and surrogates pass, each of which would
// become several U+FFFD, and break a length or a pattern.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "text/tokenizer.h"

namespace braid {

// `unfinished` is the first bytes of the character that the text ends in, or empty.
class Utf8Rule {
 public:
  Utf8Rule(Tokenizer tokenizer, int vocab_size);

  // What is unfinished after the token. Nothing if the token may not follow.
  std::optional<std::string> after(const std::string& unfinished, TokenId token) const;
  void restrict(const std::string& unfinished, std::span<std::uint32_t> mask) const;

 private:
  Tokenizer tokenizer_;
  std::vector<std::uint32_t> starters_;  // a bit for each token that may follow a whole character
  std::vector<TokenId> others_;
};

}  // namespace braid
