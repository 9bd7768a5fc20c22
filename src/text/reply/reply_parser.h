// A reply's text to its pieces: reasoning, text and calls. The result does not depend on how the text is split.
#pragma once

#include <span>
#include <string>

#include "text/reply/call_parser.h"
#include "text/reply/draft_calls.h"
#include "text/reply/reasoning.h"
#include "text/reply/stop_strings.h"

namespace braid {

class ReplyParser {
 public:
  // Stop strings are looked for in the text pieces alone.
  ReplyParser(ReplyPhase start, const CallRules& calls, std::span<const std::string> stop_strings,
              const ThinkFormat& think = {})
      : splitter_(start, think, calls.tools.get(), calls.format.open),
        rules_(calls),
        drafts_(calls.format),
        calls_(calls),
        stops_(stop_strings) {}

  // `text` is whole characters. See ReasoningSplitter::push().
  void push(std::string_view text, bool may_hold_tags, Pieces& pieces);
  void finish(Ending ending, Pieces& pieces);
  void enable_stops(bool are_enabled) { stops_.enable(are_enabled); }

  const ReasoningSplitter& splitter() const { return splitter_; }
  // Whether the reply is over, by a stop string or after its only call.
  bool is_stopped() const { return stops_.found() != nullptr || calls_.is_stopped(); }
  const std::string* stop_string() const { return stops_.found(); }
  bool has_broken_call() const { return stops_.found() == nullptr && calls_.has_broken_call(); }

 private:
  void add_reasoning(std::string_view text, Pieces& pieces);
  void add_answer(std::string_view text, Ending ending, Pieces& pieces);

  ReasoningSplitter splitter_;
  CallRules rules_;
  DraftCalls drafts_;
  std::string blank_answer_;  // after drafts, which may yet be the last thing said
  CallParser calls_;
  StopStrings stops_;
};

}  // namespace braid
