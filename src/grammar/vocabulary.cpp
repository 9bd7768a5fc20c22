#include "grammar/vocabulary.h"

#include <algorithm>

#include "base/utf8.h"
#include "text/reply/call_format.h"
#include "text/reply/channels.h"

namespace braid::grammar {
namespace {

using Spellings = std::vector<std::pair<std::string_view, TokenId>>;

// Its length in characters, or 0 if it is not plain.
std::size_t plain_length(std::string_view bytes) {
  std::size_t length = 0;
  for (; !bytes.empty(); ++length) {
    const Utf8Char first = first_char(bytes);
    if (first.status != Utf8Status::kValid || !Vocabulary::plain_chars().contains(first.code)) return 0;
    bytes.remove_prefix(first.bytes);
  }
  return length <= Vocabulary::kMaxPlainChars ? length : 0;
}

Trie trie_of(Spellings tokens, std::vector<std::pair<TokenId, TokenId>>& twins) {
  std::ranges::sort(tokens);
  Trie trie;
  std::vector<std::size_t> path;
  const auto close_below = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) trie[path.back()].end = static_cast<std::uint32_t>(trie.size());
  };
  std::string_view before;
  for (const auto& [bytes, token] : tokens) {
    if (bytes == before) {
      twins.emplace_back(trie.back().token, token);
      continue;
    }
    close_below(std::ranges::mismatch(bytes, before).in1 - bytes.begin());
    for (auto depth = static_cast<std::uint32_t>(path.size()); depth < bytes.size(); ++depth) {
      path.push_back(trie.size());
      trie.push_back({depth, static_cast<unsigned char>(bytes[depth]), 0, -1});
    }
    trie.back().token = token;
    before = bytes;
  }
  close_below(0);
  trie.shrink_to_fit();
  return trie;
}

}  // namespace

// It also leaves out the characters about which dialects of patterns disagree, so that `.` takes all plain text.
const CharSet& Vocabulary::plain_chars() {
  static const CharSet kPlain = ~CharSet{{0, ' ' - 1},    {'"', '"'},       {'\'', '\''},
                                         {'<', '<'},      {'>', '>'},       {'\\', '\\'},
                                         {0x7F, 0x9F},    {0x2028, 0x2029}, {kFirstSurrogate, kLastSurrogate},
                                         {0xFEFF, 0xFEFF}};
  return kPlain;
}

Vocabulary::Vocabulary(Tokenizer source, int token_count, std::vector<TokenId> end_tokens)
    : tokenizer(std::move(source)),
      size(token_count),
      eos_tokens(std::move(end_tokens)),
      plain_up_to(kMaxPlainChars + 1, Mask((size + 31) / 32)) {
  Spellings singles, plains, few, many, rest;
  for (TokenId token = 0; token < size; ++token) {
    const std::string_view bytes = bytes_of(token);
    if (bytes.empty()) continue;
    if (tokenizer.is_special(token)) special_tags.push_back(token);
    max_bytes = std::max(max_bytes, bytes.size());
    const std::size_t length = plain_length(bytes);
    for (std::size_t most = length; most > 0 && most <= kMaxPlainChars; ++most) allow(plain_up_to[most], token);
    const auto quotes = std::ranges::count(bytes, '"') + std::ranges::count(bytes, '\'');
    Spellings& special = quotes == 0 ? rest : quotes < 3 ? few : many;
    (bytes.size() == 1 ? singles : length > 0 ? plains : special).emplace_back(bytes, token);
  }
  single_bytes = trie_of(std::move(singles), twins);
  plain = trie_of(std::move(plains), twins);
  few_quotes = trie_of(std::move(few), twins);
  many_quotes = trie_of(std::move(many), twins);
  others = trie_of(std::move(rest), twins);
}

std::string_view Vocabulary::bytes_of(TokenId token) const {
  if (token < 0 || token >= size || ends_turn(token)) return {};
  const std::string_view bytes = tokenizer.bytes_of(token);
  return !tokenizer.is_special(token) || is_call_tag(bytes) || is_channel_tag(bytes) ? bytes : std::string_view();
}

bool Vocabulary::ends_turn(TokenId token) const { return std::ranges::find(eos_tokens, token) != eos_tokens.end(); }

}  // namespace braid::grammar
