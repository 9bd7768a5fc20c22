// The ways in which models set their reasoning apart.
#pragma once

#include <string>
#include <string_view>

#include "text/reply/piece.h"

namespace braid {

enum class ReplyPhase {
  kOpening,  // the model may yet open a think block; among channels, it is in a header
  kReasoning,
  kSeparator,  // the line breaks after the block
  kAnswer,
};

// Its texts are constants.
struct ThinkFormat {
  std::string_view open = kThinkOpen, close = kThinkClose;
  std::string_view label;     // a word after the opening tag, on a line of its own
  bool ends_at_call = false;  // the tag that opens a call also closes the block
  bool has_channels = false;  // see channels.h
};

inline constexpr ThinkFormat kThinkTags;
inline constexpr ThinkFormat kThinkBrackets{"[THINK]", "[/THINK]"};
inline constexpr ThinkFormat kThoughtBlock{"<|channel>", "<channel|>", "thought", true};
inline constexpr ThinkFormat kThinkChannels{.open = "<|channel|>", .close = "<|end|>", .has_channels = true};

// A stretch of a reply, parted.
struct ReplySplit {
  std::string reasoning;
  std::string answer;     // follows the reasoning
  bool has_more = false;  // to be had by pushing no text
};

}  // namespace braid
