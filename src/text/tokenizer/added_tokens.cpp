#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "text/tokenizer/dialect.h"

namespace braid::tokenizer {
namespace {

// The character that ends at `end`, or nothing at the start of the text.
std::string_view char_before(std::string_view text, std::size_t end) {
  std::size_t begin = end;
  while (begin > 0) {
    if ((text[--begin] & 0xc0) != 0x80) break;
  }
  return text.substr(begin, end - begin);
}

// The bytes from `at` to the next plain range. Drops the ranges that lie behind.
std::size_t room_before(std::span<const TextRange>& plain, std::size_t at) {
  while (!plain.empty() && plain.front().end <= std::max(at, plain.front().begin)) plain = plain.subspan(1);
  return plain.empty() ? std::string_view::npos : std::max(plain.front().begin, at) - at;
}

}  // namespace

bool AddedToken::is_control() const {
  if (special) return true;
  constexpr std::array<std::string_view, 7> kSigns{"<|", "|>", "think", "tool", "function", "arg_", "role"};
  return text.starts_with('<') && text.ends_with('>') &&
         std::ranges::any_of(kSigns, [&](std::string_view sign) { return contains(text, sign); });
}

AddedTokenMatcher::AddedTokenMatcher(std::vector<AddedToken> tokens)
    : tokens_(std::move(tokens)),
      word_character_(to_pcre2(R"(\A[\w\x{200c}\x{200d}])")),
      not_space_(to_pcre2(R"(\S)")) {
  std::ranges::stable_sort(tokens_, {}, &AddedToken::text);
  for (const AddedToken& token : tokens_) first_bytes_.set(static_cast<unsigned char>(token.text.front()));
}

const AddedToken* AddedTokenMatcher::longest_prefix(std::string_view text, std::size_t max_control_bytes,
                                                    std::span<const TokenId> allowed) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;  // all start with the text's first `depth` bytes
  for (std::size_t depth = 0; depth < text.size(); ++depth) {
    const auto byte_at_depth = [depth](std::string_view bytes) {
      return depth < bytes.size() ? static_cast<unsigned char>(bytes[depth]) : -1;
    };
    candidates = std::ranges::equal_range(candidates, byte_at_depth(text), {},
                                          [&](const AddedToken& token) { return byte_at_depth(token.text); });
    if (candidates.empty()) break;
    const AddedToken& shortest = candidates.front();
    if (shortest.text.size() != depth + 1) continue;
    if (depth < max_control_bytes || !shortest.is_control() || std::ranges::binary_search(allowed, shortest.id))
      longest = &shortest;
  }
  return longest;
}

bool AddedTokenMatcher::touches_word(std::string_view text, TextRange range, Searcher& searcher) const {
  return searcher.find(word_character_, char_before(text, range.begin)) ||
         searcher.find(word_character_, text.substr(range.end));
}

std::size_t AddedTokenMatcher::skip_spaces_back(std::string_view text, std::size_t at, std::size_t limit,
                                                Searcher& searcher) const {
  while (at > limit && !searcher.find(not_space_, char_before(text, at))) at -= char_before(text, at).size();
  return std::max(at, limit);
}

void AddedTokenMatcher::split(std::string_view text, std::span<const TextRange> plain, std::span<const TokenId> allowed,
                              Searcher& searcher, TokenOutput& output,
                              const std::function<void(TextRange)>& encode_between) const {
  std::size_t covered = 0;
  std::size_t spaces_end = 0;  // of the last run that a token swallowed, so that no run is read twice
  for (std::size_t at = 0; at < text.size();) {
    const bool may_start = first_bytes_[static_cast<unsigned char>(text[at])];
    if (may_start) output.check_room_for(0);
    const AddedToken* token = may_start ? longest_prefix(text.substr(at), room_before(plain, at), allowed) : nullptr;
    if (token == nullptr) {
      ++at;
      continue;
    }
    // As in the tokenizers library, the search goes on right behind a match, even a refused or a widened one.
    TextRange range{at, at + token->text.size()};
    at = range.end;
    if (token->single_word && touches_word(text, range, searcher)) continue;
    if (token->strip_left) range.begin = skip_spaces_back(text, range.begin, covered, searcher);
    if (token->strip_right) {
      if (spaces_end < at) spaces_end = searcher.find(not_space_, text, at).value_or(Match{text.size(), 0}).begin;
      range.end = spaces_end;
    }
    if (covered < range.begin) encode_between({covered, range.begin});
    if (range.begin < range.end) output.add(token->id);
    covered = range.end;
  }
  if (covered < text.size()) encode_between({covered, text.size()});
}

}  // namespace braid::tokenizer
