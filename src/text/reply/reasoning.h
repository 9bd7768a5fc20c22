// Parts a reply into its reasoning and its answer, as it arrives.
#pragma once

#include <string>
#include <string_view>

#include "text/reply/piece.h"

namespace braid {

enum class ReplyPhase {
  kOpening,  // the model may yet open a think block
  kReasoning,
  kSeparator,  // the line breaks after the block
  kAnswer,
};

// The tags, and the line breaks next to them, are in neither part.
class ReasoningSplitter {
 public:
  struct Split {
    std::string reasoning;
    std::string answer;  // follows the reasoning
  };

  explicit ReasoningSplitter(ReplyPhase start) : phase_(start) {}

  // Unless `may_hold_tags`, what looks like a tag in `text` is only a quotation.
  Split push(std::string_view text, bool may_hold_tags);
  Split finish(Ending ending);
  ReplyPhase phase() const { return phase_; }

 private:
  void open(bool may_hold_tags);
  void reason(bool may_hold_tags, std::string& reasoning);

  ReplyPhase phase_;
  std::string held_;
  std::size_t line_breaks_ = 0;  // that come before it
  bool has_reasoning_ = false;
};

}  // namespace braid
