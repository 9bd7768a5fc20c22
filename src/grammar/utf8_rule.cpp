#include "grammar/utf8_rule.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/utf8.h"

namespace braid {

Utf8Rule::Utf8Rule(Tokenizer tokenizer, int vocab_size)
    : tokenizer_(std::move(tokenizer)), starters_(divide_up(vocab_size, 32)) {
  for (TokenId token = 0; token < vocab_size; ++token) {
    if (after({}, token)) {
      starters_[token / 32] |= 1U << (token % 32);
    } else {
      others_.push_back(token);
    }
  }
}

std::optional<std::string> Utf8Rule::after(const std::string& unfinished, TokenId token) const {
  const std::string bytes = unfinished + std::string(tokenizer_.bytes_of(token));
  const std::size_t at = find_invalid_utf8(bytes);
  if (at == std::string::npos) return "";
  const bool may_go_on =
      bytes != unfinished && first_char(std::string_view(bytes).substr(at)).status == Utf8Status::kIncomplete;
  return may_go_on ? std::optional(bytes.substr(at)) : std::nullopt;
}

void Utf8Rule::restrict(const std::string& unfinished, std::span<std::uint32_t> mask) const {
  for (std::size_t word = 0; word < mask.size(); ++word)
    mask[word] &= unfinished.empty() ? starters_[word] : ~starters_[word];
  if (unfinished.empty()) return;
  for (const TokenId token : others_) {
    if (!after(unfinished, token)) mask[token / 32] &= ~(1U << (token % 32));
  }
}

}  // namespace braid
