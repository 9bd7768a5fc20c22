// Parts a reply into its reasoning and its answer, as it arrives.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/reply/channels.h"
#include "text/reply/think_format.h"

namespace braid {

// The tags, and the line breaks next to them, are in neither part.
class ReasoningSplitter {
 public:
  // `tools` outlive it, and are null unless calls are read. `call_open` is the tag that opens one.
  ReasoningSplitter(ReplyPhase start, const ThinkFormat& format, const Toolset* tools, std::string_view call_open);

  // Unless `may_hold_tags`, what looks like a tag in `text` is only a quotation.
  ReplySplit push(std::string_view text, bool may_hold_tags);
  ReplySplit finish(Ending ending);
  ReplyPhase phase() const { return channels_ ? channels_->phase() : phase_; }
  // Whether such a tag has a meaning at this point.
  bool reads(std::string_view tag) const;
  const std::optional<ChannelSplitter>& channels() const { return channels_; }

 private:
  void open(bool may_hold_tags);
  void reason(bool may_hold_tags, std::string& reasoning);

  ThinkFormat format_;
  std::optional<ChannelSplitter> channels_;  // does all the work, if the format has them
  std::string_view call_open_;               // if it ends the reasoning
  ReplyPhase phase_;
  std::string held_;
  std::size_t line_breaks_ = 0;  // that come before it
  bool awaits_label_ = false;
  bool has_reasoning_ = false;
};

}  // namespace braid
