// Small changes to a chat that some templates need at all times, lest they fail or mislead the model.
#pragma once

#include "text/chat_turns.h"

namespace braid {

// Gives calls and their results ids of the kind that the model writes. An id of that kind stays.
void rename_calls(ChatTurns& turns, const CallFormat& format);

// See CallText.
ChatTurns place_call_texts(ChatTurns turns, const ChatDialect& dialect);

// As JSON in the `tools` of the system message, which it adds if there is none.
void give_tools_to_system(ChatTurns& turns, const jinja::Values& tools);

// With text wherever a template that needs descriptions adds a member to a string.
jinja::Value complete_tool(const jinja::Value& tool);

}  // namespace braid
