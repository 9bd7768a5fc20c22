#include "text/chat_fit.h"

#include <algorithm>
#include <array>
#include <exception>
#include <iterator>
#include <set>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "text/chat_habits.h"
#include "text/chat_messages.h"
#include "text/chat_tools.h"

namespace braid {
namespace {

using jinja::Text;
using jinja::Value;

// The repairs, as bits.
constexpr unsigned kOpen = 1;         // a user speaks first
constexpr unsigned kJoin = 2;         // the roles alternate, and each result has a call
constexpr unsigned kSplit = 4;        // a turn has one call
constexpr unsigned kLoopsAsText = 8;  // there is no call and no result
constexpr unsigned kPlain = 16;       // there is nothing but what the user and the assistant say

constexpr std::array kAttempts{0U,
                               kOpen,
                               kJoin,
                               kSplit,
                               kOpen | kJoin,
                               kOpen | kSplit,
                               kJoin | kSplit,
                               kOpen | kJoin | kSplit,
                               kOpen | kJoin | kLoopsAsText,
                               kOpen | kJoin | kLoopsAsText | kPlain};

// What is written for one loss can cause another, as when a template shows results only after calls.
constexpr int kMaxPasses = 4;

bool is_of_loop(const ChatTurn& turn) { return turn.role == "tool" || !turn.calls.empty(); }

// Those that would change something.
unsigned useful_repairs(const ChatTurns& turns) {
  const bool may_join =
      std::ranges::adjacent_find(turns, repeats_role) != turns.end() || !find_stray_results(turns).empty();
  const bool may_split = std::ranges::any_of(turns, [](const ChatTurn& turn) { return turn.calls.size() > 1; });
  return (opens_with_user(turns) ? 0 : kOpen) | (may_join ? kJoin : 0) | (may_split ? kSplit : 0) |
         (std::ranges::any_of(turns, is_of_loop) ? kLoopsAsText : 0) | kPlain;
}

ChatTurns make_plain(ChatTurns turns, bool opens_turn) {
  for (ChatTurn& turn : turns)
    turn = {.role = turn.role == "assistant" ? turn.role : "user", .content = std::move(turn.content)};
  if (opens_turn && turns.back().role == "assistant") turns.push_back({.role = "user"});
  turns = join_repeated_roles(std::move(turns));
  for (ChatTurn& turn : turns) {
    if (is_blank(turn.content.bytes())) turn.content = Text("(empty)");
  }
  return turns;
}

// Which pieces of the request a rendered text holds.
class Shown {
 public:
  explicit Shown(const Text& text) {
    for (const Text::Range& range : text.foreign()) pieces_.emplace(range.origin, std::min(range.part, 0));
  }

  bool has_tool(std::size_t index) const { return pieces_.contains({jinja::kNoMessage, tool_part(index)}); }

  // Also if it has none.
  bool has_text_of(const ChatTurn& turn) const { return !has_own_text(turn) || pieces_.contains({turn.origin, 0}); }

  bool has_calls_of(const ChatTurn& turn) const {
    for (std::size_t index = 0; index < turn.calls.size(); ++index) {
      const ChatCall& call = turn.calls[index];
      if (call.name.truthy() && !pieces_.contains({turn.origin, name_part(index)})) return false;
      if (has_named_argument(call) && !pieces_.contains({turn.origin, arguments_part(index)})) return false;
    }
    return true;
  }

  static bool has_own_text(const ChatTurn& turn) {
    return std::ranges::any_of(turn.content.foreign(), [&](const Text::Range& range) {
      return range.origin == turn.origin &&
             !is_blank(std::string_view(turn.content.bytes()).substr(range.begin, range.end - range.begin));
    });
  }

 private:
  static bool has_named_argument(const ChatCall& call) {
    return std::ranges::any_of(call.arguments.dict()->entries(),
                               [](const auto& entry) { return entry.first.truthy(); });
  }

  std::set<std::pair<int, int>> pieces_;
};

// One set of repairs, with what it has to write as text.
class Attempt {
 public:
  Attempt(const ChatTurns& turns, const Value& tools, const ChatDialect& dialect, unsigned repairs)
      : turns_(turns), tools_(tools.truthy() ? tools.items() : jinja::Values()), dialect_(dialect), repairs_(repairs) {
    if (has(kJoin)) std::ranges::copy(find_stray_results(turns), std::inserter(written_turns_, written_turns_.end()));
    for (const ChatTurn& turn : turns) {
      const bool is_dropped = dialect.drops_results && turn.role == "tool" && !Shown::has_own_text(turn);
      if (is_dropped || (has(kLoopsAsText) && is_of_loop(turn))) written_turns_.insert(turn.origin);
    }
    if (dialect.needs_descriptions) std::ranges::transform(tools_, tools_.begin(), complete_tool);
    for (std::size_t index = 0; has(kPlain) && index < tools_.size(); ++index) written_tools_.insert(index);
  }

  FittedChat render(bool opens_turn, const RunTemplate& run) {
    for (int pass = 1;; ++pass) {
      FittedChat fitted;
      const Value messages = messages_of(repaired(opens_turn), dialect_, fitted.images);
      fitted.text = run(messages, tools_.empty() || has(kPlain) ? Value(nullptr) : Value(tools_));
      if (dialect_.ignores_messages) return fitted;
      const std::size_t written = written_turns_.size() + written_tools_.size();
      const std::string lost = note_losses(Shown(fitted.text));
      if (lost.empty()) return fitted;
      if (pass == kMaxPasses || written == written_turns_.size() + written_tools_.size())
        fail_field(
            lost,
            "cannot reach the model: the chat template leaves it out, also as text. --chat-template sets another");
    }
  }

 private:
  bool has(unsigned repair) const { return (repairs_ & repair) != 0; }

  ChatTurns repaired(bool opens_turn) const {
    ChatTurns turns = write_tool_loops(turns_, written_turns_, dialect_);
    if (has(kOpen)) open_with_user(turns);
    jinja::Values tools;
    for (const std::size_t index : written_tools_) tools.push_back(tools_[index]);
    write_tools(turns, tools, dialect_.call_format);
    if (has(kJoin)) turns = join_repeated_roles(std::move(turns));
    if (has(kSplit) || dialect_.shows_one_call) turns = split_calls(std::move(turns));
    if (has(kPlain)) return make_plain(std::move(turns), opens_turn);
    if (dialect_.reads_system_tools) give_tools_to_system(turns, tools_);
    return place_call_texts(std::move(turns), dialect_);
  }

  // Returns the field of one of them.
  std::string note_losses(const Shown& shown) {
    std::string field;
    for (std::size_t index = 0; index < tools_.size(); ++index) {
      if (shown.has_tool(index) || !tools_[index].truthy()) continue;
      written_tools_.insert(index);
      field = fmt::format("tools[{}]", index);
    }
    // Some templates show the system message only as part of the user's first one.
    const bool is_alone = turns_.size() == 1 && !has(kOpen) && turns_[0].role == "system";
    for (const ChatTurn& turn : turns_) {
      if (turn.role == "tool" || is_alone ? shown.has_text_of(turn) : shown.has_calls_of(turn)) continue;
      if (!is_alone) written_turns_.insert(turn.origin);
      field = fmt::format("messages[{}]", turn.origin);
    }
    return field;
  }

  const ChatTurns& turns_;
  jinja::Values tools_;
  const ChatDialect& dialect_;
  unsigned repairs_;
  std::set<int> written_turns_;  // by origin
  std::set<std::size_t> written_tools_;
};

}  // namespace

FittedChat render_fitted(ChatTurns turns, const Value& tools, const ChatDialect& dialect, bool opens_turn,
                         const RunTemplate& run) {
  turns = arrange_turns(std::move(turns), dialect);
  rename_calls(turns, dialect.call_format);
  if (turns.empty()) turns.push_back({.role = "user"});
  const unsigned useful = useful_repairs(turns);
  std::set<unsigned> tried;
  std::exception_ptr first_refusal;
  for (const unsigned repairs : kAttempts) {
    if (!tried.insert(repairs & useful).second) continue;
    try {
      return Attempt(turns, tools, dialect, repairs).render(opens_turn, run);
    } catch (const Error&) {
      if (!first_refusal) first_refusal = std::current_exception();
    }
  }
  std::rethrow_exception(first_refusal);
}

}  // namespace braid
