#include "text/chat_tools.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "text/jinja/print.h"
#include "text/reply/call_writer.h"

namespace braid {
namespace {

using jinja::Text;
using jinja::Value;

// The id of a call that braid returned is a protocol's prefix, an underscore and 32 hexadecimal digits.
bool is_own(const ChatCall& call) {
  const std::string_view digits = std::string_view(call.id).substr(call.id.rfind('_') + 1);
  return digits.size() == 32 && digits.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

void move_calls_to_content(ChatTurn& turn, const CallFormat& format) {
  std::vector<WrittenCall> calls;
  for (const ChatCall& call : std::exchange(turn.calls, {})) calls.push_back({call.name, call.arguments});
  if (!calls.empty() && !format.is_list && !format.separator.empty() && turn.content.size() > 0) turn.content += "\n";
  turn.content += write_calls(calls, format);
}

void restore_reasoning(ChatTurn& turn, const ChatDialect& dialect) {
  const Value* given = turn.members.find("reasoning_content");
  if (given == nullptr || given->text() == nullptr || !dialect.thinks || dialect.reads_reasoning) return;
  if (dialect.reads_thinking) return turn.members.set("thinking", *given);
  // Mistral's templates take reasoning as a part of the content, and write it just so.
  const ThinkFormat& think = dialect.think_format;
  if (dialect.shows_calls && think.open != kThinkBrackets.open) return;
  Text content{std::string(think.open)};
  ((content += *given->text()) += think.close) += turn.content;
  turn.content = std::move(content);
}

std::string example_call(const CallFormat& format) {
  if (format.opens_with_name()) {
    jinja::Dict arguments;
    arguments.set("PARAMETER", Text("VALUE"));
    const WrittenCall call{Text("NAME"), std::move(arguments)};
    return write_calls({&call, 1}, format).bytes();
  }
  if (format.syntax == CallSyntax::kTags)
    return "<tool_call>\n<function=NAME>\n<parameter=PARAMETER>\nVALUE\n</parameter>\n</function>\n</tool_call>";
  std::string call = format.syntax == CallSyntax::kPython
                         ? "NAME(PARAMETER=VALUE)"
                         : fmt::format(R"({{"name": "NAME", "{}": {{"PARAMETER": VALUE}}}})",
                                       format.is_bare() ? "parameters" : "arguments");
  if (format.is_bare()) return call;
  return format.is_list ? fmt::format("{}[{}]{}", format.open, call, format.close)
                        : fmt::format("{}\n{}\n{}", format.open, call, format.close);
}

}  // namespace

ChatTurns write_tool_loops(ChatTurns turns, const std::set<int>& origins, const ChatDialect& dialect) {
  ChatTurns written;
  bool follows_result = false;
  for (ChatTurn& turn : turns) {
    const bool has_own_calls = std::ranges::any_of(turn.calls, is_own), is_chosen = origins.contains(turn.origin);
    if (is_chosen) move_calls_to_content(turn, dialect.call_format);
    if (has_own_calls || (dialect.call_format.is_channel && !turn.calls.empty())) restore_reasoning(turn, dialect);
    const bool is_result = is_chosen && turn.role == "tool";
    if (is_result) {
      Text result(fmt::format("{}\n", kResultOpen));
      (result += turn.content) += fmt::format("\n{}", kResultClose);
      turn = {.role = "user", .content = std::move(result)};
    }
    follows_result = (follows_result || is_result) && turn.role == "user";
    if (follows_result && !written.empty() && written.back().role == "user") {
      (written.back().content += is_result ? "\n" : "\n\n") += turn.content;
    } else {
      written.push_back(std::move(turn));
    }
  }
  return written;
}

void write_tools(ChatTurns& turns, const jinja::Values& tools, const CallFormat& format) {
  if (tools.empty()) return;
  Text text("You can call these tools:\n");
  for (const Value& tool : tools) (text += jinja::to_json(tool, {})) += "\n";
  text += fmt::format(
      "\nTo call one, write the following, once for each call, and then end your turn.\n{}\n"
      "Each result comes back between {} and {}. If you need no tool, just answer.",
      example_call(format), kResultOpen, kResultClose);
  if (turns.empty() || turns.front().role != "system") open_with_user(turns);
  add_paragraph(text, turns.front().content);
  turns.front().content = std::move(text);
}

}  // namespace braid
