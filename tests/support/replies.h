// Replies in each format of calls, and a reader that checks that no split changes them.
#pragma once

#include <gtest/gtest.h>

#include <utility>

#include "base/json.h"
#include "text/reply/reply_parser.h"

namespace braid::test::replies {

inline constexpr std::string_view kTools = R"([
  {"function": {"name": "f", "parameters": {
    "$defs": {"Point": {"type": "object"}, "Loop": {"$ref": "#/$defs/Loop"}},
    "properties": {"s": {"type": "string"}, "t": {"type": "string"}, "n": {"type": "number"}, "b": {"type": "boolean"},
      "i": {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "p": {"$ref": "#/$defs/Point"},
      "o": {"type": ["string", "null"]}, "e": {"enum": ["1", "2"]}, "l": {"$ref": "#/$defs/Loop"},
      "first name": {}, "a": {"allOf": [{"description": "x"}, {"type": "array"}]}}}}},
  {"function": {"name": "g"}}])";

struct Case {
  ReplyPhase start = ReplyPhase::kAnswer;
  CallFormat format = kTagCalls;
  Ending ending = Ending::kFinished;
  std::vector<std::string> stops;
  bool has_tools = true;
  bool allows_several = true;
  std::function<bool(const std::string&)> judge;
  ThinkFormat think;
};

// Feeds stretches of the lengths that `next_size` gives, and spells the pieces: "R(why) T(text) f{...};".
template <class Size>
std::string parse(std::string_view text, const Case& given, Size next_size) {
  static const auto kToolset = std::make_shared<const Toolset>(read_toolset(parse_json(kTools)));
  ReplyParser parser(given.start,
                     {given.has_tools ? kToolset : nullptr, given.format, given.allows_several, true, given.judge},
                     given.stops, given.think);
  Pieces pieces;
  while (!text.empty()) {
    const std::string_view stretch = text.substr(0, next_size());
    parser.push(stretch, true, pieces);
    text.remove_prefix(stretch.size());
  }
  parser.finish(given.ending, pieces);
  std::string spelled;
  for (const auto& [kind, own] : pieces) {
    spelled += kind == PieceKind::kReasoning ? "R(" + own + ")"
               : kind == PieceKind::kText    ? "T(" + own + ")"
               : kind == PieceKind::kCallEnd ? ";"
                                             : own;
  }
  return parser.has_broken_call() ? spelled + " broken" : spelled;
}

// Also checks every split in two, and byte by byte.
inline std::string parse(const std::string& text, const Case& given = {}) {
  std::string whole = parse(text, given, [] { return std::string::npos; });
  EXPECT_EQ(parse(text, given, [] { return 1; }), whole) << text;
  for (std::size_t first = 1; first < text.size(); ++first) {
    EXPECT_EQ(parse(text, given, [size = first]() mutable { return std::exchange(size, std::string::npos); }), whole)
        << first;
  }
  return whole;
}

inline std::string value(const std::string& key, const std::string& text) {
  return "<parameter=" + key + ">\n" + text + "\n</parameter>\n";
}
inline std::string call(const std::string& body, const std::string& name = "f") {
  return "<tool_call>\n<function=" + name + ">\n" + body + "</function>\n</tool_call>";
}
inline std::string json_call(const std::string& object) { return "<tool_call>\n" + object + "\n</tool_call>"; }

inline std::string python_calls(const std::string& calls) {
  return "<|tool_call_start|>[" + calls + "]<|tool_call_end|>";
}

inline const Case kThinking{.start = ReplyPhase::kReasoning}, kJson{.format = kJsonCalls},
    kPython{.format = kPythonList}, kList{.format = kClosedJsonList}, kBare{.format = kBareJson};

}  // namespace braid::test::replies
