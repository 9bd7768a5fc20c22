#include "text/chat_turns.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

namespace braid {
namespace {

void order_results(std::vector<ChatTurn>& turns) {
  for (auto caller = turns.begin(); caller != turns.end(); ++caller) {
    if (caller->role != "assistant" || caller->call_ids.size() < 2) continue;
    std::unordered_map<std::string_view, std::size_t> places;
    for (const std::string& id : caller->call_ids) places.emplace(id, places.size());
    const auto end = std::find_if(caller + 1, turns.end(), [](const ChatTurn& turn) { return turn.role != "tool"; });
    const auto is_known = [&](const ChatTurn& turn) {
      return !turn.call_ids.empty() && places.contains(turn.call_ids[0]);
    };
    if (!std::all_of(caller + 1, end, is_known)) continue;
    std::ranges::stable_sort(caller + 1, end, {}, [&](const ChatTurn& turn) { return places.at(turn.call_ids[0]); });
  }
}

void add_paragraph(jinja::Text& text, const jinja::Text& more) {
  if (text.size() > 0 && more.size() > 0) text += "\n\n";
  text += more;
}

bool is_input(const ChatTurn& turn) { return turn.role == "user" || turn.role == "tool"; }

}  // namespace

std::vector<ChatTurn> arrange_turns(std::vector<ChatTurn> turns, const ChatDialect& dialect) {
  order_results(turns);
  std::vector<ChatTurn> arranged;
  std::optional<jinja::Text> stray;  // system text that waits for the next message
  const auto stand_alone = [&] {
    if (stray && stray->size() > 0) arranged.push_back({"user", std::move(*stray)});
    stray.reset();
  };
  for (ChatTurn& turn : turns) {
    const bool fits =
        turn.role != "system" ||
        (arranged.empty() ? dialect.takes_system : dialect.takes_late_system && arranged.back().role != "system");
    if (!fits) {
      const bool joins_last = !arranged.empty() && arranged.back().role != "assistant";
      add_paragraph(joins_last ? arranged.back().content : stray ? *stray : stray.emplace(), turn.content);
      continue;
    }
    if (stray && is_input(turn)) {
      add_paragraph(*stray, turn.content);
      turn.content = std::exchange(*stray, {});
    }
    stand_alone();
    arranged.push_back(std::move(turn));
  }
  stand_alone();
  return arranged;
}

}  // namespace braid
