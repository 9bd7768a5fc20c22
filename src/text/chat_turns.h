// Puts a chat's messages in an order and number that its template takes.
#pragma once

#include <string>
#include <vector>

#include "text/chat_dialect.h"
#include "text/jinja/value.h"

namespace braid {

struct ChatTurn {
  std::string role;
  jinja::Text content;
  jinja::Dict others;                 // its other members
  std::vector<std::string> call_ids;  // of the calls that it makes, or of the one that it answers
};

// Results follow the order of their calls, since templates show no ids. A system message that the template would refuse
// joins a neighbour, and never moves to the top, where it would cost the cached prefix.
std::vector<ChatTurn> arrange_turns(std::vector<ChatTurn> turns, const ChatDialect& dialect);

}  // namespace braid
