#include "text/reply/unopened_calls.h"

#include "base/json.h"
#include "text/reply/call_writer.h"
#include "text/reply/loose_tags.h"

namespace braid {
namespace {

// From after the brace.
bool sees_json_call(Lookahead& ahead, const Toolset& tools) {
  const auto takes = [&](std::string_view text) { return ahead.skip_space().take(text); };
  const std::string_view quote = takes("'") ? "'" : takes("\"") ? "\"" : "";
  if (quote.empty()) return false;
  if (ahead.take("arguments")) return ahead.take(quote);
  return ahead.take("name") && ahead.take(quote) && takes(":") && takes(quote) && take_declared(ahead, tools, quote);
}

CallRules rules_of_trial(const CallRules& rules) {
  return {.tools = rules.tools, .format = rules.format.is_bare() ? kJsonCalls : rules.format};
}

// As the model should have written them.
std::string respelled(const Pieces& pieces, const CallFormat& format) {
  std::vector<WrittenCall> calls;
  for (const auto& [kind, text] : pieces) {
    if (kind == PieceKind::kCall) calls.push_back({jinja::Text(text), jinja::Dict()});
    if (kind == PieceKind::kArguments)
      calls.back().arguments = jinja::Value::from_json(try_parse_json(text).value_or(Json::object()));
  }
  return write_calls(calls, format).bytes();
}

}  // namespace

CallStart see_call_start(Lookahead& ahead, const CallRules& rules) {
  const CallFormat& format = rules.format;
  if (!ahead.rest().empty() && is_blank(ahead.rest().substr(0, 1))) return CallStart::kNone;
  const bool is_wrapped = skip_wrappers(ahead);
  if (take_function_tag(ahead.skip_space())) return CallStart::kStrong;
  const bool is_list = ahead.take("[");
  if (ahead.skip_space().take("{")) {
    const bool is_own_syntax = format.syntax == CallSyntax::kJson && !format.is_bare();
    if (!sees_json_call(ahead, *rules.tools)) return CallStart::kNone;
    return is_wrapped || is_own_syntax ? CallStart::kStrong : CallStart::kWeak;
  }
  if (!format.marks.prefix.empty() && ahead.take(format.marks.prefix) && take_declared(ahead, *rules.tools, ""))
    return is_wrapped ? CallStart::kStrong : CallStart::kWeak;
  if (format.syntax != CallSyntax::kPython || !take_declared(ahead, *rules.tools, "(")) return CallStart::kNone;
  return is_wrapped || is_list ? CallStart::kStrong : CallStart::kWeak;
}

UnopenedCalls::UnopenedCalls(const CallRules& rules, CallStart start)
    : rules_(rules), start_(start), parser_(rules_of_trial(rules), true) {}

UnopenedCalls::Verdict UnopenedCalls::read(std::string_view text, Ending ending, Pieces& pieces) {
  if (ending == Ending::kCut) return Verdict::kText;
  parser_.push(text.substr(read_bytes_), ending, found_);
  read_bytes_ = text.size();
  for (; checked_pieces_ < found_.size(); ++checked_pieces_) {
    const auto& [kind, own] = found_[checked_pieces_];
    if (kind == PieceKind::kText || (kind == PieceKind::kCall && !rules_.tools->contains(own))) return Verdict::kText;
  }
  if (parser_.has_broken_call()) return Verdict::kText;
  if (ending == Ending::kNone) return Verdict::kOpen;

  if (!has_call(found_) || (start_ == CallStart::kWeak && !parser_.has_seen_tag())) return Verdict::kText;
  if (!rules_.allows_several || rules_.format.is_bare())
    found_.erase(std::ranges::find(found_, PieceKind::kCallEnd, &Piece::kind) + 1, found_.end());
  // No grammar has seen them, since it waits for the opening tag.
  if (rules_.allows_draft && !rules_.allows_draft(respelled(found_, rules_.format))) return Verdict::kText;
  pieces.insert(pieces.end(), found_.begin(), found_.end());
  return Verdict::kCalls;
}

}  // namespace braid
