#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <span>

#include "base/error.h"
#include "base/utf8.h"

namespace braid::tokenizer {
namespace {

constexpr std::size_t kWindowLetters = 256, kRedoneTokens = 2;
constexpr std::size_t kMaxScoredBytes = 1024;  // of a token that merges may make, since each cut of it is tried

// A word's symbols as a list that is linked both ways, with no memory but the word's. A symbol's first cell holds its
// token. Its other cells are negative, and its second and last hold minus its length.
class Symbols {
 public:
  explicit Symbols(std::span<TokenId> cells) : cells_(cells) {}

  bool starts_at(std::size_t at) const { return at < cells_.size() && cells_[at] >= 0; }
  TokenId token(std::size_t at) const { return cells_[at]; }
  std::size_t next(std::size_t at) const {
    return at + (at + 1 < cells_.size() && cells_[at + 1] < 0 ? -cells_[at + 1] : 1);
  }
  std::size_t previous(std::size_t at) const { return at - (cells_[at - 1] < 0 ? -cells_[at - 1] : 1); }

  void join_with_next(std::size_t at, TokenId result) {
    const std::size_t right = next(at);
    const std::size_t end = next(right);
    cells_[at] = result;
    cells_[at + 1] = cells_[right] = cells_[end - 1] = -static_cast<TokenId>(end - at);
  }

 private:
  std::span<TokenId> cells_;
};

std::uint64_t pack(std::uint64_t high, std::uint64_t low) { return high << 32 | low; }

auto joins(const std::vector<Merge>& merges, TokenId left, TokenId right) {
  return
      [&merges, left, right](std::uint32_t rank) { return merges[rank].left == left && merges[rank].right == right; };
}

}  // namespace

std::vector<Merge> merges_by_score(const Vocabulary& vocabulary, std::vector<ScoredToken> tokens) {
  std::ranges::stable_sort(tokens, std::greater{}, &ScoredToken::score);
  std::vector<Merge> merges;
  double last_score = 0;
  for (const auto& [id, score] : tokens) {
    const std::string_view text = vocabulary.spelling_of(id);
    for (std::size_t cut = 1; cut < text.size() && text.size() <= kMaxScoredBytes; ++cut) {
      if ((text[cut] & 0xc0) == 0x80) continue;
      const std::optional<TokenId> left = vocabulary.find(text.substr(0, cut));
      const std::optional<TokenId> right = left ? vocabulary.find(text.substr(cut)) : std::nullopt;
      if (!left || !right) continue;
      merges.push_back({*left, *right, id, !merges.empty() && score == last_score});
      last_score = score;
    }
  }
  return merges;
}

Bpe::Bpe(const Vocabulary& vocabulary, std::vector<Merge> merges, BpeSettings settings)
    : merges_(std::move(merges)), ranks_(merges_.size()), settings_(std::move(settings)) {
  for (char32_t code = 0; code < token_of_letter_.size(); ++code) {
    std::string letter;
    append_utf8(letter, code);
    token_of_letter_[code] = vocabulary.find(letter);
  }
  for (std::size_t byte = 0; settings_.byte_fallback && byte < fallback_of_byte_.size(); ++byte) {
    fallback_of_byte_[byte] = vocabulary.find(fmt::format("<0x{:02X}>", byte));
  }
  turns_.reserve(merges_.size());
  for (std::size_t rank = 0; rank < merges_.size(); ++rank) {
    const Merge& merge = merges_[rank];
    turns_.push_back(merge.ties ? turns_.back() : rank);
    if (!is_reserved(merge.result))
      ranks_.insert(pack(merge.left, merge.right), joins(merges_, merge.left, merge.right), rank);
  }
}

// Null unless the two are joined in that turn.
const Merge* Bpe::find_merge(std::uint32_t turn, TokenId left, TokenId right) const {
  const bool is_shared = turn + 1 < merges_.size() && merges_[turn + 1].ties;
  const std::uint32_t rank = is_shared ? rank_of(left, right) : turn;
  if (rank == HashIndex::kAbsent || (is_shared && turns_[rank] != turn)) return nullptr;
  return merges_[rank].left == left && merges_[rank].right == right ? &merges_[rank] : nullptr;
}

std::uint32_t Bpe::rank_of(TokenId left, TokenId right) const {
  return ranks_.find(pack(left, right), joins(merges_, left, right));
}

bool Bpe::is_reserved(TokenId token) const { return std::ranges::binary_search(settings_.reserved, token); }

// As in the tokenizers library, an unknown token waits until after any fallback bytes that follow it.
void Bpe::read_letters(std::string_view& word, std::size_t count, const Vocabulary& vocabulary,
                       std::optional<TokenId>& waiting, std::vector<TokenId>& letters) const {
  const auto fallback_of = [&](unsigned char byte) { return fallback_of_byte_[byte]; };
  for (; count > 0 && !word.empty(); --count) {
    const Utf8Char next = first_char(word);
    const std::string_view character = word.substr(0, next.bytes);
    word.remove_prefix(next.bytes);
    const auto token = next.code < token_of_letter_.size() ? token_of_letter_[next.code] : vocabulary.find(character);
    if (!token && std::ranges::all_of(character, &std::optional<TokenId>::has_value, fallback_of)) {
      for (const char byte : character) letters.push_back(fallback_of(byte).value_or(0));
      continue;
    }
    if (waiting && (token || !settings_.fuse_unknown)) letters.push_back(*waiting);
    if (token) letters.push_back(*token);
    waiting = token ? std::nullopt : settings_.unknown;
  }
  if (waiting && word.empty()) letters.push_back(*waiting);
}

void Bpe::merge(std::span<TokenId> cells, std::vector<std::uint64_t>& queue) const {
  Symbols symbols(cells);

  // The queue yields the earliest turn, and within it the leftmost. Entries that a merge outdates stay in it.
  const auto offer = [&](std::size_t at) {
    const std::size_t right = symbols.next(at);
    if (!symbols.starts_at(right)) return;
    const std::uint32_t rank = rank_of(symbols.token(at), symbols.token(right));
    if (rank == HashIndex::kAbsent) return;
    queue.push_back(pack(turns_[rank], at));
    std::ranges::push_heap(queue, std::greater{});
  };
  for (std::size_t at = 0; at < cells.size(); ++at) offer(at);

  while (!queue.empty()) {
    std::ranges::pop_heap(queue, std::greater{});
    const auto turn = static_cast<std::uint32_t>(queue.back() >> 32);
    const std::size_t at = static_cast<std::uint32_t>(queue.back());
    queue.pop_back();
    if (!symbols.starts_at(at) || !symbols.starts_at(symbols.next(at))) continue;
    const Merge* merge = find_merge(turn, symbols.token(at), symbols.token(symbols.next(at)));
    if (merge == nullptr) continue;
    symbols.join_with_next(at, merge->result);
    if (at > 0) offer(symbols.previous(at));
    offer(at);
  }
}

// Tokens are a word's encoding exactly if each two neighbours are the encoding of their own letters. So the last tokens
// are merged again with the new letters, from further and further back, until the first of them comes out unchanged.
// Returns how many tokens stayed.
std::size_t Bpe::merge_new_letters(Scratch& scratch) const {
  auto& [letters, tokens, cells, queue] = scratch;
  for (std::size_t redone = kRedoneTokens;; redone *= 2) {
    const std::size_t kept = tokens.size() - std::min(redone, tokens.size());
    const std::size_t start = kept == 0 ? 0 : tokens[kept].start;
    cells.assign(letters.begin() + static_cast<std::ptrdiff_t>(start), letters.end());
    merge(cells, queue);
    if (kept > 0 && start + Symbols(cells).next(0) != tokens[kept + 1].start) continue;
    tokens.resize(kept);
    for (std::size_t at = 0; at < cells.size(); ++at) {
      if (cells[at] >= 0) tokens.push_back({cells[at], static_cast<std::uint32_t>(start + at)});
    }
    return kept;
  }
}

// A long word is merged a window at a time, whose queue fits the processor's cache.
void Bpe::encode(std::string_view word, const Vocabulary& vocabulary, Scratch& scratch, TokenOutput& output) const {
  if (const auto whole = settings_.ignore_merges ? vocabulary.find(word) : std::nullopt;
      whole && !is_reserved(*whole)) {
    return output.add(*whole);
  }
  if (word.size() > std::numeric_limits<TokenId>::max())
    fail(ErrorKind::kInvalidArgument, "the text has a word of more than 2 GiB");
  scratch.letters.clear();
  scratch.tokens.clear();
  std::optional<TokenId> waiting;
  for (std::size_t window = kWindowLetters; !word.empty();) {
    const std::size_t old_letters = scratch.letters.size();
    read_letters(word, window, vocabulary, waiting, scratch.letters);
    const std::size_t added = scratch.letters.size() - old_letters;
    output.check_room_for(added == 0 ? 0 : merge_new_letters(scratch));
    // So going back costs less than going on.
    if (added > 0) window = std::max(kWindowLetters, 4 * (scratch.cells.size() - added));
  }
  for (const Scratch::Token& token : scratch.tokens) output.add(token.id);
}

}  // namespace braid::tokenizer
