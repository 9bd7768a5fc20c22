#include "text/reply/draft_calls.h"

#include <utility>

#include "base/ascii.h"

namespace braid {

std::string DraftCalls::push(std::string_view reasoning) {
  if (open_.empty()) return std::string(reasoning);
  std::string certain;
  for (const char byte : reasoning) {
    held_ += byte;
    const bool is_space = contains(kSpace, {&byte, 1});
    if (stage_ == Stage::kInside) {
      if (close_.empty() || !held_.ends_with(close_)) continue;
      stage_ = Stage::kClosed;
      start_ = held_.size();
    } else if (stage_ == Stage::kOpened) {
      const bool is_name = opens_with_name_ && !is_space && held_.size() == start_ + open_.size() + 1;
      if (is_name || byte == '<' || byte == '{' || byte == '[') stage_ = Stage::kInside;
      if (stage_ == Stage::kOpened && !is_space) certain += release();
    } else if (is_space && start_ + 1 == held_.size() && (byte == '\n' || start_ > 0)) {
      ++start_;
    } else if (const std::string_view tag = std::string_view(held_).substr(start_); tag == open_) {
      stage_ = Stage::kOpened;
    } else if (!open_.starts_with(tag)) {
      certain += release();
      if (byte != open_.front() && byte != '\n') continue;
      certain.pop_back();
      held_ = byte;
      start_ = byte == '\n' ? 1 : 0;
    }
  }
  return certain;
}

std::string DraftCalls::release() {
  stage_ = Stage::kProse;
  start_ = 0;
  return std::exchange(held_, {});
}

Pieces DraftCalls::promote(const CallRules& rules) {
  Pieces pieces;
  CallParser parser(rules);
  parser.push(held_, Ending::kFinished, pieces);
  const auto is_unfit = [&](const Piece& piece) {
    return piece.kind == PieceKind::kText || (piece.kind == PieceKind::kCall && !rules.tools->contains(piece.text));
  };
  if (parser.has_broken_call() || std::ranges::any_of(pieces, is_unfit)) return {};
  if (!pieces.empty() && rules.allows_draft && !rules.allows_draft(std::string(trimmed(held_)))) return {};
  release();
  return pieces;
}

}  // namespace braid
