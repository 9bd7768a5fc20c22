// gpt-oss's replies. Each is a run of messages, whose headers say whether they are reasoning, text or a call:
//   <|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Hello.
#pragma once

#include <string>
#include <string_view>

#include "text/reply/think_format.h"
#include "text/reply/toolset.h"

namespace braid {

inline constexpr std::string_view kMessageStart = "<|start|>assistant", kMessageBody = "<|message|>";
inline constexpr std::string_view kFinalHeader = "<|channel|>final<|message|>";

bool is_channel_tag(std::string_view text);

// It starts in a header. A call joins the answer, written as kChannelCalls says.
class ChannelSplitter {
 public:
  // Without `tools`, which outlive it, a call's arguments are text.
  explicit ChannelSplitter(const Toolset* tools) : tools_(tools) {}

  // Reads up to the end of one message.
  ReplySplit push(std::string_view text, bool may_hold_tags);
  ReplySplit finish(Ending ending);

  ReplyPhase phase() const;
  // Whether the message is the final one or a call, after which the turn should end.
  bool is_in_last_message() const { return body_ == Body::kFinal || body_ == Body::kCall; }
  std::string_view unread() const { return held_; }

 private:
  enum class Body { kNone, kReasoning, kCommentary, kFinal, kCall };

  void read_header(ReplySplit& split);
  std::string_view recipient_in(std::string_view header) const;
  void begin(Body body, ReplySplit& split);
  std::string& part_of(ReplySplit& split) const { return body_ == Body::kReasoning ? split.reasoning : split.answer; }

  const Toolset* tools_;
  Body body_ = Body::kNone;
  std::string held_;
  bool has_reasoning_ = false, has_text_ = false;
};

}  // namespace braid
