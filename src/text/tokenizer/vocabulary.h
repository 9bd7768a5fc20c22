// Ids to bytes and back. A file "spells" a token with one printable character for each byte: "Ġthe" is " the".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "braid/options.h"
#include "text/tokenizer/hash_index.h"

namespace braid::tokenizer {

inline constexpr TokenId kMaxTokenId = (1 << 24) - 1;

class Vocabulary {
 public:
  explicit Vocabulary(std::size_t max_tokens);

  void add(std::string_view spelling, TokenId id);
  // Gives an added token its bytes. `find_spelling` and `find_bytes` do not see it.
  void add_for_decoding(std::string_view spelling, TokenId id);

  std::optional<TokenId> find_spelling(std::string_view spelling) const;
  std::optional<TokenId> find_bytes(std::string_view bytes) const { return find(bytes, false); }
  std::string_view bytes_of(TokenId id) const;

  TokenId spellings() const { return spellings_; }                         // how many `add` was given
  TokenId size() const { return static_cast<TokenId>(entry_of_.size()); }  // the highest id, plus one
  std::size_t longest_bytes() const { return longest_bytes_; }

 private:
  struct Entry {
    std::uint32_t offset;
    std::uint32_t length;
    TokenId id;
    bool verbatim;  // its spelling is not in the alphabet of bytes, so it stands for itself
  };

  std::string_view bytes_of(const Entry& entry) const { return {bytes_.data() + entry.offset, entry.length}; }
  bool holds(std::uint32_t entry, std::string_view bytes, bool verbatim) const;
  std::optional<TokenId> find(std::string_view bytes, bool verbatim) const;

  std::string bytes_;
  std::vector<Entry> entries_;
  std::vector<std::uint32_t> entry_of_;  // by id
  HashIndex index_;
  TokenId spellings_ = 0;
  std::size_t longest_bytes_ = 0;
};

}  // namespace braid::tokenizer
