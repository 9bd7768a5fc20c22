#include "text/reply/call_parser.h"

#include "text/reply/lookahead.h"
#include "text/reply/loose_tags.h"
#include "text/reply/unopened_calls.h"

namespace braid {
namespace {

// Each may have read all the rest of the answer.
constexpr int kMaxFailedTrials = 64;

// `is_marked`: some tag has announced the call.
std::unique_ptr<CallBody> make_body(CallSyntax syntax, const CallRules& rules, bool is_marked) {
  const Toolset& tools = *rules.tools;
  switch (syntax) {
    case CallSyntax::kJson:
      return make_json_call(is_marked ? nullptr : &tools);
    case CallSyntax::kTags:
      return make_tag_call(tools);
    case CallSyntax::kNamedJson:
      return make_named_json_call(tools, rules.format);
    case CallSyntax::kBraces:
      return make_brace_call(tools);
    case CallSyntax::kPairs:
      return make_pair_call(tools);
    default:
      return make_python_call(tools, rules.format);
  }
}

}  // namespace

CallParser::CallParser(CallRules rules, bool is_trial) : rules_(std::move(rules)), is_trial_(is_trial) {}
CallParser::CallParser(CallParser&&) noexcept = default;
CallParser::~CallParser() = default;

void CallParser::push(std::string_view text, Ending ending, Pieces& pieces) {
  if (!rules_.tools) return add_piece(pieces, PieceKind::kText, text);
  unread_ += text;
  std::string_view rest = unread_;
  for (bool goes_on = true; goes_on;) goes_on = read_stage(rest, ending, pieces);
  unread_.erase(0, unread_.size() - rest.size());
  if (ending != Ending::kNone && !follows_call_) add_piece(pieces, PieceKind::kText, gap_);
}

bool CallParser::read_stage(std::string_view& rest, Ending ending, Pieces& pieces) {
  switch (stage_) {
    case Stage::kText:
      return read_text(rest, ending, pieces);
    case Stage::kUnopened:
      return read_unopened(rest, ending, pieces);
    case Stage::kOpening:
      return read_opening(rest, ending);
    case Stage::kBody:
      return read_body(rest, ending, pieces);
    case Stage::kClosing:
      return read_closing(rest, ending);
    case Stage::kStrayTags:
      return read_stray_tag(rest, ending);
    default:
      return false;
  }
}

bool CallParser::read_text(std::string_view& rest, Ending ending, Pieces& pieces) {
  const CallFormat& format = rules_.format;
  std::size_t at = 0;
  bool is_opened = false;
  CallStart start = CallStart::kNone;
  for (; at < rest.size(); pass(rest[at++])) {
    Lookahead ahead(rest.substr(at));
    is_opened = format.is_bare() ? !has_opened_ && !is_blank(rest.substr(at, 1))
                                 : ((!has_text_ && is_fresh_) || rules_.may_follow_text) && ahead.sees(format.open);
    const bool may_start = !is_opened && (is_fresh_ || starts_line_);
    const bool is_fence = may_start && ahead.sees("```");
    if (may_start && !is_in_fence_ && rules_.may_follow_text && failed_trials_ < kMaxFailedTrials)
      start = see_call_start(ahead, rules_);
    if (ahead.is_starved() && ending == Ending::kNone) {
      start = CallStart::kNone;
      break;
    }
    if (is_opened || start != CallStart::kNone) break;
    is_in_fence_ ^= is_fence;
  }
  add_text(rest.substr(0, at), pieces);
  rest.remove_prefix(at);
  if (is_opened) {
    rest.remove_prefix(format.open.size());
    open(format.open, false);
  } else if (start != CallStart::kNone && is_trial_) {
    open("", false);
  } else if (start != CallStart::kNone) {
    unopened_ = std::make_unique<UnopenedCalls>(rules_, start);
    stage_ = Stage::kUnopened;
  }
  return stage_ != Stage::kText;
}

void CallParser::pass(char byte) {
  starts_line_ = byte == '\n';
  is_fresh_ &= is_blank({&byte, 1});
}

bool CallParser::read_unopened(std::string_view& rest, Ending ending, Pieces& pieces) {
  const UnopenedCalls::Verdict verdict = unopened_->read(rest, ending, pieces);
  if (verdict == UnopenedCalls::Verdict::kOpen) return false;
  unopened_.reset();
  is_fresh_ = starts_line_ = false;
  stage_ = Stage::kText;
  if (verdict == UnopenedCalls::Verdict::kText) {
    ++failed_trials_;
  } else {
    rest = {};
    follows_call_ = true;
  }
  return true;
}

void CallParser::open(std::string_view lead, bool is_in_list) {
  lead_ = lead;
  is_in_list_ = is_in_list;
  has_opened_ = true;
  stage_ = Stage::kOpening;
}

// Models are loose about this: any tags may hold more tags, a list or a single call, and a call in JSON or in tags.
bool CallParser::read_opening(std::string_view& rest, Ending ending) {
  const CallFormat& format = rules_.format;
  Lookahead ahead(rest);
  const bool is_wrapped = !format.is_bare() && skip_wrappers(ahead);
  std::string_view body = ahead.rest();
  const bool opens_list = !is_in_list_ && !format.is_bare() && ahead.skip_space().take("[");
  if (opens_list) body = ahead.rest();
  const bool is_json = format.is_bare() || ahead.skip_space().sees("{");
  const CallSyntax syntax = is_json ? CallSyntax::kJson : take_function_tag(ahead) ? CallSyntax::kTags : format.syntax;
  if (ahead.is_starved() && ending == Ending::kNone) return false;
  const bool is_marked = is_wrapped || !lead_.empty();
  has_seen_tag_ |= is_wrapped;
  lead_ += rest.substr(0, rest.size() - body.size());
  rest = body;
  is_in_list_ |= opens_list || format.is_list;
  body_ = make_body(syntax, rules_, is_marked);
  stage_ = Stage::kBody;
  return true;
}

bool CallParser::read_body(std::string_view& rest, Ending ending, Pieces& pieces) {
  const CallBody::Status status = body_->read(rest, ending, pieces);
  if (status == CallBody::Status::kMore) return false;
  if (status == CallBody::Status::kNoCall) {
    // An opening tag may stand for the closing one of the call before it.
    const bool is_stray = follows_call_ && lead_ == rules_.format.open &&
                          (lacks_closer_ || (ending == Ending::kFinished && is_blank(rest)));
    if (!is_stray) add_text(lead_, pieces);
    // Only a bare call has not yet been tried as any other.
    if (!rules_.format.is_bare()) is_fresh_ = starts_line_ = false;
    stage_ = Stage::kText;
    return true;
  }
  if (status == CallBody::Status::kWhole) add_piece(pieces, PieceKind::kCallEnd);
  has_broken_call_ |= status == CallBody::Status::kBroken;
  gap_.clear();
  follows_call_ = is_fresh_ = true;
  stage_ = Stage::kClosing;
  return true;
}

bool CallParser::read_closing(std::string_view& rest, Ending ending) {
  const std::string_view tag = rules_.format.close;
  Lookahead ahead(rest);
  std::string_view after = rest;
  const auto takes = [&](std::string_view text) {
    const bool is_there = ahead.skip_space().take(text);
    if (is_there) after = ahead.rest();
    return is_there;
  };
  for (int count = 0; count < kMaxStrayTags && (takes("}") || takes(")"));) ++count;
  const bool has_comma = is_in_list_ && takes(","), ends_list = is_in_list_ && takes("]");
  const bool is_closed = !tag.empty() && takes(tag);
  const bool has_no_commas = rules_.format.is_list && !rules_.format.has_brackets();
  const bool goes_on = has_comma || (has_no_commas && !is_closed && !ahead.sees("</"));
  if (ahead.is_starved() && ending == Ending::kNone) return false;
  has_seen_tag_ |= is_closed;
  lacks_closer_ = !is_closed;
  stage_ = rules_.allows_several && !rules_.format.is_bare() ? Stage::kStrayTags : Stage::kStopped;
  if (stage_ != Stage::kStopped && goes_on && !ends_list && !is_closed && !ahead.is_starved())
    open(has_comma ? "," : "", true);
  rest = ahead.is_starved() ? "" : after;
  return true;
}

// No text starts with a closing tag.
bool CallParser::read_stray_tag(std::string_view& rest, Ending ending) {
  const CallFormat& format = rules_.format;
  Lookahead ahead(rest);
  const bool is_stray =
      take_closing_tag(ahead.skip_space()) || ahead.take("]") || (!ahead.sees(format.open) && take_wrapper(ahead));
  if (ahead.is_starved() && ending == Ending::kNone) return false;
  if (ahead.is_starved() && ending == Ending::kCut && ahead.rest().starts_with("</")) ahead.rewind({});
  if (is_stray || ahead.rest().empty()) rest = ahead.rest();
  has_seen_tag_ |= is_stray;
  if (!is_stray) stage_ = Stage::kText;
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
