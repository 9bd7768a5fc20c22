// A model's tokens, arranged so that a mask need not try each of them.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "grammar/terms/char_set.h"
#include "text/tokenizer.h"

namespace braid::grammar {

using Mask = std::vector<std::uint32_t>;  // a bit for each token

inline void allow(Mask& mask, TokenId token) { mask[token / 32] |= 1U << (token % 32); }
inline bool is_allowed(const Mask& mask, TokenId token) { return (mask[token / 32] >> (token % 32) & 1) != 0; }

// In depth-first order, without the root.
struct TrieNode {
  std::uint32_t depth : 24;  // the bytes before its own
  std::uint32_t byte : 8;
  std::uint32_t end;  // the first node that is not below it
  TokenId token;      // or -1
};
using Trie = std::vector<TrieNode>;

// Nearly all tokens are plain: a few whole characters, none of which ends a string or marks a tag. Wherever any plain
// text may follow, their part of the mask is known beforehand.
struct Vocabulary {
  static constexpr std::size_t kMaxPlainChars = 16;
  static const CharSet& plain_chars();

  Vocabulary(Tokenizer source, int token_count, std::vector<TokenId> end_tokens);

  // Empty for a token that no grammar matches.
  std::string_view bytes_of(TokenId token) const;
  bool ends_turn(TokenId token) const;

  Tokenizer tokenizer;
  int size;
  std::vector<TokenId> eos_tokens;
  std::vector<TokenId> special_tags;  // the special tokens that a grammar can match
  Trie single_bytes, plain, others;
  Trie few_quotes, many_quotes;                    // only three quotes can end one string and also the next
  std::vector<Mask> plain_up_to;                   // so many characters
  std::vector<std::pair<TokenId, TokenId>> twins;  // a token in a trie, and another with its bytes
  std::size_t max_bytes = 0;
};

}  // namespace braid::grammar
