#include "text/reply/reply_parser.h"

#include <utility>

#include "base/ascii.h"

namespace braid {

void ReplyParser::push(std::string_view text, bool may_hold_tags, Pieces& pieces) {
  for (bool has_more = true; has_more && !is_stopped();) {
    const ReplySplit split = splitter_.push(std::exchange(text, {}), may_hold_tags);
    add_reasoning(split.reasoning, pieces);
    if (drafts_.holds_text() && is_blank(split.answer)) {
      blank_answer_ += split.answer;
    } else if (!split.answer.empty()) {
      add_answer(split.answer, Ending::kNone, pieces);
    }
    has_more = split.has_more;
  }
}

void ReplyParser::finish(Ending ending, Pieces& pieces) {
  if (is_stopped()) return;
  const ReplySplit split = splitter_.finish(ending);
  add_reasoning(split.reasoning, pieces);
  if (ending == Ending::kFinished && drafts_.holds_text()) {
    const Pieces calls = drafts_.promote(rules_);
    pieces.insert(pieces.end(), calls.begin(), calls.end());
    if (!calls.empty()) return;
  }
  add_answer(split.answer, ending, pieces);
}

void ReplyParser::add_reasoning(std::string_view text, Pieces& pieces) {
  add_piece(pieces, PieceKind::kReasoning, rules_.tools ? drafts_.push(text) : text);
}

void ReplyParser::add_answer(std::string_view text, Ending ending, Pieces& pieces) {
  add_piece(pieces, PieceKind::kReasoning, drafts_.release());
  Pieces found;
  calls_.push(std::exchange(blank_answer_, {}).append(text), ending, found);
  for (const Piece& piece : found) {
    const bool is_text = piece.kind == PieceKind::kText;
    add_piece(pieces, PieceKind::kText, is_text ? stops_.push(piece.text) : stops_.flush());
    if (stops_.found() != nullptr) return;
    if (!is_text) add_piece(pieces, piece.kind, piece.text);
  }
  if (ending != Ending::kNone || calls_.is_stopped()) add_piece(pieces, PieceKind::kText, stops_.flush());
}

}  // namespace braid
