#include "text/reply/reasoning.h"

#include <utility>

#include "base/ascii.h"

namespace braid {
namespace {

constexpr std::size_t kMaxOpeningSpace = 16;

}  // namespace

ReasoningSplitter::ReasoningSplitter(ReplyPhase start, const ThinkFormat& format, const Toolset* tools,
                                     std::string_view call_open)
    : format_(format), call_open_(tools != nullptr && format.ends_at_call ? call_open : ""), phase_(start) {
  if (format.has_channels && start != ReplyPhase::kAnswer) channels_.emplace(tools);
  // A model may repeat the empty block that ends its prompt, and the label must not become text.
  if (!format.label.empty() && start == ReplyPhase::kSeparator) phase_ = ReplyPhase::kOpening;
}

ReplySplit ReasoningSplitter::push(std::string_view text, bool may_hold_tags) {
  if (channels_) return channels_->push(text, may_hold_tags);
  ReplySplit split;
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

ReplySplit ReasoningSplitter::finish(Ending ending) {
  if (channels_) return channels_->finish(ending);
  if (phase_ != ReplyPhase::kReasoning) return {.answer = std::exchange(held_, {})};
  if (awaits_label_ || (held_.empty() && (ending == Ending::kFinished || !has_reasoning_))) return {};
  return {.reasoning = std::string(has_reasoning_ ? line_breaks_ : 0, '\n') + std::exchange(held_, {})};
}

bool ReasoningSplitter::reads(std::string_view tag) const {
  if (channels_) return phase() == ReplyPhase::kOpening ? is_channel_tag(tag) : tag == format_.close;
  return (phase_ == ReplyPhase::kOpening && tag == format_.open) ||
         (phase_ == ReplyPhase::kReasoning && tag == format_.close);
}

void ReasoningSplitter::open(bool may_hold_tags) {
  const std::size_t space = std::min(held_.find_first_not_of(kSpace), held_.size());
  const std::string_view rest = std::string_view(held_).substr(space);
  const bool may_open = space <= kMaxOpeningSpace && (may_hold_tags || rest.empty());
  if (may_open && rest.starts_with(format_.open)) {
    held_.erase(0, space + format_.open.size());
    phase_ = ReplyPhase::kReasoning;
    awaits_label_ = !format_.label.empty();
  } else if (!may_open || !format_.open.starts_with(rest)) {
    phase_ = ReplyPhase::kAnswer;
  }
}

void ReasoningSplitter::reason(bool may_hold_tags, std::string& reasoning) {
  if (awaits_label_) {
    // A budget may close the block within its label.
    const std::size_t bytes = std::ranges::mismatch(format_.label, held_).in1 - format_.label.begin();
    const std::string_view rest = std::string_view(held_).substr(bytes);
    const bool is_label = bytes == format_.label.size() || rest.starts_with(format_.close);
    if (!is_label && format_.close.starts_with(rest)) return;
    if (is_label) held_.erase(0, bytes);
    awaits_label_ = false;
  }
  std::size_t found = std::string::npos, partial_bytes = 0;
  for (const std::string_view tag : {format_.close, call_open_}) {
    if (!may_hold_tags || tag.empty()) continue;
    found = std::min(found, held_.find(tag));
    partial_bytes = std::max(partial_bytes, partial_tag_bytes(held_, tag));
  }
  const std::size_t end = found != std::string::npos ? found : held_.size() - partial_bytes;
  for (const char byte : std::string_view(held_).substr(0, end)) {
    if (byte == '\n') {
      ++line_breaks_;
      continue;
    }
    reasoning.append(std::exchange(has_reasoning_, true) ? line_breaks_ : 0, '\n').push_back(byte);
    line_breaks_ = 0;
  }
  held_.erase(0, end);
  if (found == std::string::npos) return;
  if (held_.starts_with(format_.close)) held_.erase(0, format_.close.size());
  phase_ = ReplyPhase::kSeparator;
}

}  // namespace braid
