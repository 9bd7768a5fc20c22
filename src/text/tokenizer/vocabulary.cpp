#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <array>

#include "base/utf8.h"

namespace braid::tokenizer {
namespace {

// Printable bytes of Latin-1 spell themselves. The other 68 take the characters from U+0100 on.
constexpr auto kByteOfLetter = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  int spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    bytes.at(printable ? byte : spare++) = byte;
  }
  return bytes;
}();

std::optional<std::string> spelled_bytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Utf8Char letter = first_char(spelling);
    if (letter.code >= kByteOfLetter.size() || kByteOfLetter[letter.code] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfLetter[letter.code]);
    spelling.remove_prefix(letter.bytes);
  }
  return bytes;
}

std::uint64_t hash_of(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

}  // namespace

Vocabulary::Vocabulary(std::size_t max_tokens) : index_(max_tokens) {
  constexpr std::size_t kRoomForAddedTokens = 4096;
  entries_.reserve(max_tokens + kRoomForAddedTokens);
  entry_of_.reserve(max_tokens + kRoomForAddedTokens);
}

void Vocabulary::add(std::string_view spelling, TokenId id) {
  add_for_decoding(spelling, id);
  const Entry& added = entries_.back();
  const auto is_same = [&](std::uint32_t entry) { return holds(entry, bytes_of(added), added.verbatim); };
  index_.insert(hash_of(bytes_of(added)), is_same, entries_.size() - 1);
  ++spellings_;
}

void Vocabulary::add_for_decoding(std::string_view spelling, TokenId id) {
  const std::optional<std::string> spelled = spelled_bytes(spelling);
  const std::string_view bytes = spelled ? *spelled : spelling;
  if (id >= size()) entry_of_.resize(id + 1, HashIndex::kAbsent);
  entry_of_[id] = entries_.size();
  entries_.push_back(
      {static_cast<std::uint32_t>(bytes_.size()), static_cast<std::uint32_t>(bytes.size()), id, !spelled});
  bytes_ += bytes;
  longest_bytes_ = std::max(longest_bytes_, bytes.size());
}

std::optional<TokenId> Vocabulary::find_spelling(std::string_view spelling) const {
  const std::optional<std::string> spelled = spelled_bytes(spelling);
  return spelled ? find(*spelled, false) : find(spelling, true);
}

std::string_view Vocabulary::bytes_of(TokenId id) const {
  if (id < 0 || id >= size() || entry_of_[id] == HashIndex::kAbsent) return {};
  return bytes_of(entries_[entry_of_[id]]);
}

bool Vocabulary::holds(std::uint32_t entry, std::string_view bytes, bool verbatim) const {
  return entries_[entry].verbatim == verbatim && bytes_of(entries_[entry]) == bytes;
}

std::optional<TokenId> Vocabulary::find(std::string_view bytes, bool verbatim) const {
  const auto found = index_.find(hash_of(bytes), [&](std::uint32_t entry) { return holds(entry, bytes, verbatim); });
  return found == HashIndex::kAbsent ? std::nullopt : std::optional(entries_[found].id);
}

}  // namespace braid::tokenizer
