// The ways in which models write their tool calls.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace braid {

// How one call is written.
enum class CallSyntax {
  kJson,       // {"name": "f", "arguments": {"a": 1}}
  kTags,       // <function=f> <parameter=a> 1 </parameter> </function>
  kPython,     // f(a=1)
  kNamedJson,  // the name and {"a": 1}, between CallMarks
  kBraces,     // call:f{a:1,b:<|"|>text<|"|>}
  kPairs,      // f <arg_key>a</arg_key> <arg_value>1</arg_value>
};

inline constexpr std::string_view kStringMark = R"(<|"|>)";
inline constexpr std::string_view kKeyOpen = "<arg_key>", kKeyClose = "</arg_key>";
inline constexpr std::string_view kValueOpen = "<arg_value>", kValueClose = "</arg_value>";

// In the order in which they stand. The name follows `prefix`. Any may be empty.
struct CallMarks {
  std::string_view start, prefix, id, arguments, end;
};

// What the model writes as a call's id, and wants to see in earlier calls.
enum class CallIds {
  kNone,
  kNineCharacters,  // letters and digits
  kNumbered,        // functions.NAME:0
};

// Its texts are constants.
struct CallFormat {
  CallSyntax syntax = CallSyntax::kJson;
  std::string_view open = "<tool_call>", close = "</tool_call>";  // either may be empty
  bool is_list = false;                                           // the tags hold all calls
  std::string_view separator = "\n";                              // between two calls
  std::string_view trailer;                                       // between the last tag and the end of the turn
  CallMarks marks;
  CallIds ids = CallIds::kNone;
  bool is_channel = false;  // a call is a message of its own, and ends the turn

  // Nothing marks such a call, so it counts only as the whole answer, and of a declared tool.
  constexpr bool is_bare() const { return open.empty(); }
  // As [a, b].
  constexpr bool has_brackets() const { return is_list && separator == ", "; }
  // Whether the opening tag is followed by a tool's name or a mark, and not by a bracket or a tag.
  constexpr bool opens_with_name() const {
    return !has_brackets() && syntax != CallSyntax::kJson && syntax != CallSyntax::kTags;
  }
  // Just inside the tags.
  constexpr std::string_view after_open() const { return has_brackets() ? "[" : opens_with_name() ? "" : "\n"; }
  constexpr std::string_view before_close() const { return has_brackets() ? "]" : after_open(); }

  // Whether a special token with this text is part of a call.
  constexpr bool has_tag(std::string_view text) const {
    if (is_channel || text.empty()) return false;
    if (syntax == CallSyntax::kBraces && text == kStringMark) return true;
    if (syntax == CallSyntax::kPairs &&
        (text == kKeyOpen || text == kKeyClose || text == kValueOpen || text == kValueClose))
      return true;
    const std::array tags{open, close, marks.start, marks.id, marks.arguments, marks.end};
    return std::ranges::find(tags, text) != tags.end();
  }
};

inline constexpr CallFormat kJsonCalls;
inline constexpr CallFormat kTagCalls{CallSyntax::kTags};
inline constexpr CallFormat kPairCalls{CallSyntax::kPairs};
inline constexpr CallFormat kPythonList{CallSyntax::kPython, "<|tool_call_start|>", "<|tool_call_end|>", true, ", "};
inline constexpr CallFormat kPythonLines{CallSyntax::kPython, "<function_calls>", "</function_calls>", true};
inline constexpr CallFormat kClosedJsonList{CallSyntax::kJson, "<TOOLCALL>", "</TOOLCALL>", true, ", "};
inline constexpr CallFormat kOpenJsonList{CallSyntax::kJson, "<|tool_call|>", "", true, ", "};
inline constexpr CallFormat kPhiJsonList{CallSyntax::kJson, "<|tool_call|>", "<|/tool_call|>", true, ", "};
inline constexpr CallFormat kBareJson{CallSyntax::kJson, "", ""};
inline constexpr CallFormat kMistralList{
    .open = "[TOOL_CALLS]", .close = "", .is_list = true, .separator = ", ", .ids = CallIds::kNineCharacters};
inline constexpr CallFormat kMistralCalls{.syntax = CallSyntax::kNamedJson,
                                          .open = "[TOOL_CALLS]",
                                          .close = "",
                                          .separator = "",
                                          .marks = {.id = "[CALL_ID]", .arguments = "[ARGS]"},
                                          .ids = CallIds::kNineCharacters};
inline constexpr CallFormat kSectionCalls{
    .syntax = CallSyntax::kNamedJson,
    .open = "<|tool_calls_section_begin|>",
    .close = "<|tool_calls_section_end|>",
    .is_list = true,
    .separator = "",
    .marks = {"<|tool_call_begin|>", "functions.", ":", "<|tool_call_argument_begin|>", "<|tool_call_end|>"},
    .ids = CallIds::kNumbered};
inline constexpr CallFormat kBraceCalls{.syntax = CallSyntax::kBraces,
                                        .open = "<|tool_call>",
                                        .close = "<tool_call|>",
                                        .separator = "",
                                        .marks = {.prefix = "call:"}};
// A header has several forms, which ChannelSplitter turns into this one.
inline constexpr CallFormat kChannelCalls{.syntax = CallSyntax::kNamedJson,
                                          .open = "<|channel|>commentary to=functions.",
                                          .close = "",
                                          .marks = {.arguments = " <|constrain|>json<|message|>"},
                                          .is_channel = true};

inline constexpr std::array kCallFormats{kJsonCalls,      kTagCalls,     kPairCalls,   kPythonList,  kPythonLines,
                                         kClosedJsonList, kOpenJsonList, kPhiJsonList, kBareJson,    kMistralList,
                                         kMistralCalls,   kSectionCalls, kBraceCalls,  kChannelCalls};

// Of any format.
inline bool is_call_tag(std::string_view text) {
  return std::ranges::any_of(kCallFormats, [&](const CallFormat& format) { return format.has_tag(text); });
}

}  // namespace braid
