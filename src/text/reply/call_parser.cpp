#include "text/reply/call_parser.h"

#include "text/reply/lookahead.h"

namespace braid {

void CallParser::push(std::string_view text, Ending ending, Pieces& pieces) {
  if (!rules_.tools) return add_piece(pieces, PieceKind::kText, text);
  unread_ += text;
  std::string_view rest = unread_;
  for (bool goes_on = true; goes_on && stage_ != Stage::kStopped;) {
    goes_on = stage_ == Stage::kText   ? read_text(rest, ending, pieces)
              : stage_ == Stage::kBody ? read_body(rest, ending, pieces)
                                       : read_closing(rest, ending);
  }
  unread_.erase(0, unread_.size() - rest.size());
  if (ending != Ending::kNone && !follows_call_) add_piece(pieces, PieceKind::kText, gap_);
}

bool CallParser::read_text(std::string_view& rest, Ending ending, Pieces& pieces) {
  const std::size_t open = rest.find(kCallOpen);
  const std::size_t unsure_bytes = ending == Ending::kNone ? partial_tag_bytes(rest, kCallOpen) : 0;
  const std::size_t text_bytes = std::min(open, rest.size() - unsure_bytes);
  add_text(rest.substr(0, text_bytes), pieces);
  rest.remove_prefix(text_bytes);
  if (open == std::string_view::npos) return false;
  rest.remove_prefix(kCallOpen.size());
  if (has_text_ && !rules_.may_follow_text) {
    add_text(kCallOpen, pieces);
    return true;
  }
  body_ = rules_.syntax == CallSyntax::kTags ? make_tag_call(*rules_.tools) : make_json_call();
  stage_ = Stage::kBody;
  return true;
}

bool CallParser::read_body(std::string_view& rest, Ending ending, Pieces& pieces) {
  const CallBody::Status status = body_->read(rest, ending, pieces);
  if (status == CallBody::Status::kMore) return false;
  if (status == CallBody::Status::kNoCall) {
    add_text(kCallOpen, pieces);
    stage_ = Stage::kText;
    return true;
  }
  if (status == CallBody::Status::kWhole) add_piece(pieces, PieceKind::kCallEnd);
  has_broken_call_ |= status == CallBody::Status::kBroken;
  gap_.clear();
  follows_call_ = true;
  stage_ = Stage::kClosing;
  return true;
}

bool CallParser::read_closing(std::string_view& rest, Ending ending) {
  Lookahead ahead(rest);
  if (ahead.skip_space().take(kCallClose)) rest = ahead.rest();
  if (ahead.is_starved() && ending == Ending::kNone) return false;
  if (ahead.is_starved()) rest = {};
  stage_ = rules_.allows_several ? Stage::kText : Stage::kStopped;
  return true;
}

void CallParser::add_text(std::string_view text, Pieces& pieces) {
  const std::size_t end = text.find_last_not_of(kSpace) + 1;
  if (end > 0) {
    gap_ += text.substr(0, end);
    add_piece(pieces, PieceKind::kText, follows_call_ && !has_text_ ? trimmed(gap_) : gap_);
    gap_.clear();
    has_text_ = true;
    follows_call_ = false;
  }
  gap_ += text.substr(end);
}

}  // namespace braid
