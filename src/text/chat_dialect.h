// What a chat template can take, and how its model answers. It is learnt from the template alone.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "text/reply/call_format.h"
#include "text/reply/think_format.h"

namespace braid {

inline constexpr std::string_view kResultOpen = "<tool_response>", kResultClose = "</tool_response>";

// Where an assistant's text goes if its turn also has calls.
enum class CallText {
  kBeside,
  kTurnBefore,   // the template would show it after the results, and end the turn there
  kInReasoning,  // so would this one, and it cannot join two turns; or it refuses text beside reasoning
};

// The default takes every chat as it is.
struct ChatDialect {
  bool thinks = false;           // it knows the tags of `think_format`
  bool reads_reasoning = false;  // from a message's `reasoning_content`
  bool reads_thinking = false;   // from its `thinking`
  bool takes_system = true;
  bool takes_late_system = true;          // anywhere but first
  std::vector<std::string_view> efforts;  // the values of `reasoning_effort` that it takes, ascending
  // Those whose content it can read from a list of parts.
  std::vector<std::string_view> roles_with_parts{"system", "user", "assistant", "tool"};
  bool ignores_messages = false;
  bool shows_calls = true;  // a message's `tool_calls`
  bool drops_results = false;
  bool wants_null_content = false;   // beside calls, in place of an empty one
  bool wants_argument_text = false;  // in place of a mapping
  bool shows_one_call = false;       // of each turn, and drops the others
  bool needs_descriptions = false;   // it fails on a tool without one
  bool reads_system_tools = false;   // as text in the system message's `tools`, and not from its own variable
  CallText call_text = CallText::kBeside;
  CallFormat call_format;
  ThinkFormat think_format;
  std::string markup;  // has every tag that it writes, or that a reply is read by

  // The nearest level that it takes, rounded up. Throws kInvalidArgument if `effort` is no level.
  std::string_view nearest_effort(std::string_view effort) const;
};

// `render` gives a chat's text in some dialect, or nothing if the template refuses it.
ChatDialect learn_dialect(std::string_view source,
                          const std::function<std::optional<std::string>(const Json&, const ChatDialect&)>& render);

}  // namespace braid
