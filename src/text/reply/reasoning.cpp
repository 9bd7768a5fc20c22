#include "text/reply/reasoning.h"

#include <utility>

#include "base/ascii.h"

namespace braid {
namespace {

constexpr std::size_t kMaxOpeningSpace = 16;

}  // namespace

ReasoningSplitter::Split ReasoningSplitter::push(std::string_view text, bool may_hold_tags) {
  Split split;
  held_ += text;
  if (phase_ == ReplyPhase::kOpening) open(may_hold_tags);
  if (phase_ == ReplyPhase::kReasoning) reason(may_hold_tags, split.reasoning);
  if (phase_ == ReplyPhase::kSeparator) {
    held_.erase(0, held_.find_first_not_of('\n'));
    if (!held_.empty()) phase_ = ReplyPhase::kAnswer;
  }
  if (phase_ == ReplyPhase::kAnswer) split.answer = std::exchange(held_, {});
  return split;
}

ReasoningSplitter::Split ReasoningSplitter::finish(Ending ending) {
  if (phase_ != ReplyPhase::kReasoning) return {.answer = std::exchange(held_, {})};
  if (held_.empty() && (ending == Ending::kFinished || !has_reasoning_)) return {};
  return {.reasoning = std::string(has_reasoning_ ? line_breaks_ : 0, '\n') + std::exchange(held_, {})};
}

void ReasoningSplitter::open(bool may_hold_tags) {
  const std::size_t space = std::min(held_.find_first_not_of(kSpace), held_.size());
  const std::string_view rest = std::string_view(held_).substr(space);
  const bool may_open = space <= kMaxOpeningSpace && (may_hold_tags || rest.empty());
  if (may_open && rest.starts_with(kThinkOpen)) {
    held_.erase(0, space + kThinkOpen.size());
    phase_ = ReplyPhase::kReasoning;
  } else if (!may_open || !kThinkOpen.starts_with(rest)) {
    phase_ = ReplyPhase::kAnswer;
  }
}

void ReasoningSplitter::reason(bool may_hold_tags, std::string& reasoning) {
  const std::size_t close = may_hold_tags ? held_.find(kThinkClose) : std::string::npos;
  const std::size_t end =
      close != std::string::npos ? close : held_.size() - (may_hold_tags ? partial_tag_bytes(held_, kThinkClose) : 0);
  for (const char byte : std::string_view(held_).substr(0, end)) {
    if (byte == '\n') {
      ++line_breaks_;
      continue;
    }
    reasoning.append(std::exchange(has_reasoning_, true) ? line_breaks_ : 0, '\n').push_back(byte);
    line_breaks_ = 0;
  }
  held_.erase(0, close == std::string::npos ? end : end + kThinkClose.size());
  if (close != std::string::npos) phase_ = ReplyPhase::kSeparator;
}

}  // namespace braid
