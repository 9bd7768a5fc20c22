// Byte-pair encoding of one word.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/hash_index.h"
#include "text/tokenizer/token_output.h"
#include "text/tokenizer/vocabulary.h"

namespace braid::tokenizer {

struct Merge {
  TokenId left;
  TokenId right;
  TokenId result;
  bool ties = false;  // with the merge before it: of the two, the one further left in the word is applied first
};

struct ScoredToken {
  TokenId id;
  double score;
};

// SentencePiece and tiktoken list no merges. They join any two neighbours that make one of `tokens`, the best first.
std::vector<Merge> merges_by_score(const Vocabulary& vocabulary, std::vector<ScoredToken> tokens);

struct BpeSettings {
  bool ignore_merges = false;  // a word that is in the vocabulary is one token, whatever the merges would give
  bool byte_fallback = false;  // a character that the vocabulary lacks becomes tokens such as <0x41>, if those exist
  std::optional<TokenId> unknown;  // or else this; without it the character is dropped
  bool fuse_unknown = false;
  std::vector<TokenId> reserved;  // sorted: no word makes one of these
};

class Bpe {
 public:
  // Earlier merges are applied first.
  Bpe(const Vocabulary& vocabulary, std::vector<Merge> merges, BpeSettings settings);

  // Memory that one word leaves to the next.
  struct Scratch {
    struct Token {
      TokenId id;
      std::uint32_t start;  // among the letters
    };
    std::vector<TokenId> letters;  // the word before any merge, as far as it has been read
    std::vector<Token> tokens;     // the same, merged
    std::vector<TokenId> cells;
    std::vector<std::uint64_t> queue;
  };

  // Its time and memory are in proportion to as much of the word as `output` has room for.
  void encode(std::string_view word, const Vocabulary& vocabulary, Scratch& scratch, TokenOutput& output) const;

 private:
  void read_letters(std::string_view& word, std::size_t count, const Vocabulary& vocabulary,
                    std::optional<TokenId>& waiting, std::vector<TokenId>& letters) const;
  void merge(std::span<TokenId> cells, std::vector<std::uint64_t>& queue) const;
  std::size_t merge_new_letters(Scratch& scratch) const;
  bool is_reserved(TokenId token) const;
  const Merge* find_merge(std::uint32_t turn, TokenId left, TokenId right) const;
  std::uint32_t rank_of(TokenId left, TokenId right) const;

  std::array<std::optional<TokenId>, 0x180> token_of_letter_;  // a short cut, which covers all spelled bytes
  std::array<std::optional<TokenId>, 256> fallback_of_byte_;
  std::vector<Merge> merges_;
  std::vector<std::uint32_t> turns_;  // for each merge, the first one that it ties with
  HashIndex ranks_;
  BpeSettings settings_;
};

}  // namespace braid::tokenizer
