// Calls in a think block. Most are drafts, but a model may end its turn on one, and mean it.
#pragma once

#include <string>

#include "text/reply/call_parser.h"

namespace braid {

// Holds reasoning back for as long as it may be calls with nothing after them.
class DraftCalls {
 public:
  explicit DraftCalls(const CallFormat& format)
      : open_(format.is_channel ? "" : format.open), close_(format.close), opens_with_name_(format.opens_with_name()) {}

  // Returns what is surely reasoning.
  std::string push(std::string_view reasoning);
  bool holds_text() const { return !held_.empty(); }
  // Gives up on what it holds.
  std::string release();
  // What it holds as calls, if all are whole and declared. Else nothing, and it keeps the text.
  Pieces promote(const CallRules& rules);

 private:
  enum class Stage { kProse, kOpened, kInside, kClosed };

  std::string_view open_, close_;
  bool opens_with_name_;
  std::string held_;
  std::size_t start_ = 0;  // of the tag that `stage_` waits for, in `held_`
  Stage stage_ = Stage::kProse;
};

}  // namespace braid
