#include "grammar/guide.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "grammar/answer.h"
#include "grammar/vocabulary.h"

namespace braid {

Guide::Guide(const Tokenizer& tokenizer, const ReplyRules& rules, std::span<const TokenId> eos_tokens,
             const std::optional<Grammar>& grammar, std::optional<int> thinking_budget)
    : tokenizer_(tokenizer),
      rules_(rules),
      eos_tokens_(eos_tokens),
      vocab_size_(grammar ? grammar->vocab_size : 0),
      splitter_(rules.start, rules.think, rules.calls.tools.get(), rules.calls.format.open),
      budget_tokens_(thinking_budget) {
  if (!grammar) return;
  special_tags_ = grammar->vocabulary->special_tags;
  guarded([&] {
    cursor_.emplace(*grammar);
    if (rules.start != ReplyPhase::kReasoning) cursor_->accept_text(kAnswerSeparator);
  });
}

template <class Work>
void Guide::guarded(Work work) {
  try {
    work();
  } catch (const std::exception& error) {
    failure_ = fmt::format("the answer cannot be held to its format: {}", printable(error.what(), 200));
  }
}

bool Guide::is_constrained() const {
  return cursor_ && splitter_.phase() != ReplyPhase::kReasoning && failure_.empty();
}

bool Guide::opens_reasoning(TokenId token) const {
  return !has_begun_ && rules_.start == ReplyPhase::kOpening && rules_.think_open.size() == 1 &&
         token == rules_.think_open[0] && !rules_.think.has_channels;
}

// A grammar sees only a tag's text. But the reader may drop the token, or take it for the end of the message.
bool Guide::is_barred(TokenId token) const {
  if (std::ranges::find(special_tags_, token) == special_tags_.end()) return false;
  const std::optional<ChannelSplitter>& channels = splitter_.channels();
  return rules_.bytes_of(token, tokenizer_, splitter_).empty() || (channels && channels->is_in_last_message());
}

std::span<const std::uint32_t> Guide::mask() {
  std::span<std::uint32_t> allowed;
  if (!is_constrained()) return allowed;
  guarded([&] {
    const std::span<std::uint32_t> bits = cursor_->mask();
    for (const TokenId token : special_tags_) {
      if (is_barred(token)) bits[token / 32] &= ~(1U << (token % 32));
    }
    for (const TokenId token : rules_.think_open) {
      if (opens_reasoning(token) && std::cmp_less(token / 32, bits.size())) bits[token / 32] |= 1U << (token % 32);
    }
    allowed = bits;
  });
  return allowed;
}

bool Guide::try_accept(TokenId token) {
  bool is_accepted = false;
  if (!is_constrained() || opens_reasoning(token) || is_barred(token)) return false;
  guarded([&] {
    is_accepted = cursor_->accept(token);
    if (is_accepted) follow(token);
  });
  return is_accepted;
}

TokenId Guide::accept(TokenId token) {
  guarded([&] {
    if (owed_tokens_.empty() && splitter_.phase() == ReplyPhase::kReasoning) count_reasoning(token);
    if (!owed_tokens_.empty()) {
      token = owed_tokens_.front();
      owed_tokens_.pop_front();
    }
    if (is_constrained() && !opens_reasoning(token) && !cursor_->accept(token))
      fail(ErrorKind::kInvalidArgument, "token {} was drawn, which it does not allow", token);
    follow(token);
  });
  return token;
}

std::vector<TokenId> Guide::forced_tokens() {
  std::vector<TokenId> tokens;
  if (!is_constrained() || has_ended()) return tokens;
  guarded([&] {
    std::string text = cursor_->forced_text();
    text.resize(std::min(text.size(), find_invalid_utf8(text)));
    if (text.empty()) return;
    try {
      tokens = tokenizer_.encode(text, false);
    } catch (const Error&) {
      return;
    }
    // A tokenizer may normalise the text, put a space before it, or know tokens that the model lacks.
    std::string_view rest = text;
    auto end = tokens.begin();
    for (; end != tokens.end() && *end < vocab_size_ && rest.starts_with(tokenizer_.bytes_of(*end)); ++end)
      rest.remove_prefix(tokenizer_.bytes_of(*end).size());
    tokens.erase(end, tokens.end());
  });
  return tokens;
}

void Guide::count_reasoning(TokenId token) {
  if (const std::string_view bytes = tokenizer_.bytes_of(token); !bytes.empty() && label_left_.starts_with(bytes)) {
    label_left_.erase(0, bytes.size());
    return;
  }
  label_left_.clear();
  const bool is_early_end =
      cursor_ && !cursor_->may_end() && std::ranges::find(eos_tokens_, token) != eos_tokens_.end();
  if (!is_early_end && budget_tokens_ != 0) {
    if (budget_tokens_) --*budget_tokens_;
    return;
  }
  owed_tokens_.assign(rules_.think_close.begin(), rules_.think_close.end());
  // Without a grammar the next message could be reasoning again. A model with tools gets one chance to call them.
  if (!cursor_ && (std::exchange(has_closed_, true) || !rules_.calls.tools))
    owed_tokens_.insert(owed_tokens_.end(), rules_.final_header.begin(), rules_.final_header.end());
}

void Guide::follow(TokenId token) {
  has_begun_ = true;
  const bool was_reasoning = splitter_.phase() == ReplyPhase::kReasoning;
  const std::string_view bytes = rules_.bytes_of(token, tokenizer_, splitter_);
  const std::string answer = splitter_.push(bytes, rules_.may_hold_tags(token, tokenizer_)).answer;
  if (was_reasoning == (splitter_.phase() == ReplyPhase::kReasoning)) return;
  if (!was_reasoning && !rules_.think.label.empty()) label_left_ = fmt::format("{}\n", rules_.think.label);
  if (!cursor_) return;
  cursor_->restart();
  // A closing tag that is no token of its own may share one with what follows. A grammar of channels goes on from it.
  std::string begun = answer.empty() ? "" : kAnswerSeparator + answer;
  if (const auto& channels = splitter_.channels(); channels && was_reasoning)
    begun = std::string(kThinkChannels.close).append(channels->unread());
  if (!cursor_->accept_text(begun)) fail(ErrorKind::kInvalidArgument, "it began in the token that ended the reasoning");
}

}  // namespace braid
