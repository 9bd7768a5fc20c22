#include "text/chat_habits.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "text/jinja/print.h"

namespace braid {
namespace {

using jinja::Dict;
using jinja::Text;
using jinja::Value;

constexpr std::string_view kIdLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

// `number` counts the calls of the whole chat, so that an id stays as the chat grows.
std::string fitting_id(const ChatCall& call, std::size_t number, const CallFormat& format) {
  if (format.ids == CallIds::kNumbered) {
    const std::string start = fmt::format("{}{}{}", format.marks.prefix, call.name.to_text().bytes(), format.marks.id);
    return call.id.starts_with(start) ? call.id : start + std::to_string(number);
  }
  constexpr std::size_t kLength = 9;
  if (call.id.size() == kLength && call.id.find_first_not_of(kIdLetters) == std::string::npos) return call.id;
  constexpr std::uint64_t kScatter = 0x9e3779b97f4a7c15;
  std::string id;
  for (std::uint64_t bits = (number + 1) * kScatter; id.size() < kLength; bits /= kIdLetters.size())
    id += kIdLetters[bits % kIdLetters.size()];
  return id;
}

// Null unless `object` is a mapping with that key.
const Value* member_of(const Value* object, std::string_view key) {
  return object != nullptr && object->dict() != nullptr ? object->dict()->find(key) : nullptr;
}

Value with_member(const Value& object, std::string_view key, Value value) {
  Dict members = *object.dict();
  members.set(key, std::move(value));
  return members;
}

void move_text_to_reasoning(ChatTurn& turn, std::string_view key) {
  const Value* given = turn.members.find(key);
  Text reasoning = given != nullptr && given->text() != nullptr ? *given->text() : Text();
  add_paragraph(reasoning, std::exchange(turn.content, {}));
  if (turn.members.find("reasoning") != nullptr) turn.members.set("reasoning", reasoning);
  turn.members.set(key, std::move(reasoning));
}

}  // namespace

void rename_calls(ChatTurns& turns, const CallFormat& format) {
  if (format.ids == CallIds::kNone) return;
  std::vector<Text> ids;
  std::unordered_map<std::string, std::size_t> numbers;  // by the client's id
  std::size_t next = 0;                                  // the call that a result answers, if it names none
  for (ChatTurn& turn : turns) {
    if (!turn.calls.empty()) next = ids.size();
    for (ChatCall& call : turn.calls) {
      if (!call.id.empty()) numbers[call.id] = ids.size();
      // A numbered id holds the name, and is all that some templates show of it.
      const int part = format.ids == CallIds::kNumbered ? name_part(&call - turn.calls.data()) : kOtherPart;
      ids.emplace_back(fitting_id(call, ids.size(), format), turn.origin, part);
      call.entry = with_member(call.entry, "id", ids.back());
    }
    if (turn.role != "tool") continue;
    const auto named = numbers.find(turn.answered_id);
    const std::size_t number = named != numbers.end() ? named->second : next;
    if (number < ids.size()) turn.members.set("tool_call_id", Text(ids[number].bytes(), turn.origin, kOtherPart));
    ++next;
  }
}

ChatTurns place_call_texts(ChatTurns turns, const ChatDialect& dialect) {
  if (dialect.call_text == CallText::kBeside) return turns;
  const auto loop =
      std::find_if(turns.rbegin(), turns.rend(), [](const ChatTurn& turn) { return turn.role == "user"; }).base();
  ChatTurns placed;
  for (auto turn = turns.begin(); turn != turns.end(); ++turn) {
    const bool has_both = !turn->calls.empty() && turn->content.size() > 0;
    if (has_both && dialect.call_text == CallText::kTurnBefore) {
      placed.push_back({.role = turn->role,
                        .content = std::exchange(turn->content, {}),
                        .members = std::exchange(turn->members, {})});
    } else if (has_both && dialect.reads_thinking) {
      move_text_to_reasoning(*turn, "thinking");
    } else if (has_both && turn >= loop) {  // earlier reasoning is not shown
      move_text_to_reasoning(*turn, "reasoning_content");
    }
    placed.push_back(std::move(*turn));
  }
  return placed;
}

void give_tools_to_system(ChatTurns& turns, const jinja::Values& tools) {
  if (tools.empty()) return;
  jinja::Values functions;
  for (const Value& tool : tools) {
    const Value* function = member_of(&tool, "function");
    functions.push_back(function != nullptr ? *function : tool);
  }
  if (turns.empty() || turns.front().role != "system") turns.insert(turns.begin(), {.role = "system"});
  turns.front().members.set("tools", jinja::to_json(Value(std::move(functions)), {}));
}

Value complete_tool(const Value& tool) {
  const Value* given = member_of(&tool, "function");
  if (given == nullptr || given->dict() == nullptr) return tool;
  Value function = *given;
  if (const Value* description = member_of(given, "description"); description == nullptr || description->is_none())
    function = with_member(function, "description", Text());
  const Value *parameters = member_of(given, "parameters"), *properties = member_of(parameters, "properties");
  if (properties == nullptr || properties->dict() == nullptr) return with_member(tool, "function", function);
  Dict completed = *properties->dict();
  for (const auto& [name, schema] : properties->dict()->entries()) {
    const Value* usual = member_of(&schema, "default");
    const bool is_choice = member_of(&schema, "enum") != nullptr || member_of(&schema, "oneOf") != nullptr;
    if (is_choice && usual != nullptr && usual->text() == nullptr)
      completed.set(name, with_member(schema, "default", jinja::to_json(*usual, {})));
  }
  function = with_member(function, "parameters", with_member(*parameters, "properties", std::move(completed)));
  return with_member(tool, "function", function);
}

}  // namespace braid
