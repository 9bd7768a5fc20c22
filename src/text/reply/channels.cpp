#include "text/reply/channels.h"

#include <utility>

#include "base/ascii.h"
#include "text/reply/call_format.h"

namespace braid {
namespace {

constexpr std::size_t kMaxHeaderBytes = 512;

bool may_be_header(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  const auto may_start = [&](std::string_view start) { return text.starts_with(start) || start.starts_with(text); };
  return may_start("<|") || may_start("to=");
}

}  // namespace

bool is_channel_tag(std::string_view text) {
  return text == kThinkChannels.open || text == kThinkChannels.close || text == kMessageBody || text == "<|start|>" ||
         text == "<|constrain|>";
}

ReplyPhase ChannelSplitter::phase() const {
  if (body_ == Body::kNone) return ReplyPhase::kOpening;
  return body_ == Body::kReasoning ? ReplyPhase::kReasoning : ReplyPhase::kAnswer;
}

ReplySplit ChannelSplitter::push(std::string_view text, bool may_hold_tags) {
  ReplySplit split;
  held_ += text;
  if (body_ == Body::kNone) read_header(split);
  if (body_ == Body::kNone) return split;
  // A grammar lets commentary end, and cannot tell the tag's token from its letters.
  const bool may_close = may_hold_tags || body_ == Body::kCommentary;
  const std::size_t close = may_close ? held_.find(kThinkChannels.close) : std::string::npos;
  const std::size_t end = close != std::string::npos
                              ? close
                              : held_.size() - (may_close ? partial_tag_bytes(held_, kThinkChannels.close) : 0);
  part_of(split).append(held_, 0, end);
  if (end > 0 && body_ != Body::kCall) (body_ == Body::kReasoning ? has_reasoning_ : has_text_) = true;
  held_.erase(0, close == std::string::npos ? end : end + kThinkChannels.close.size());
  if (close == std::string::npos) return split;
  body_ = Body::kNone;
  split.has_more = !held_.empty();
  return split;
}

ReplySplit ChannelSplitter::finish(Ending ending) {
  ReplySplit split;
  if (body_ != Body::kNone) part_of(split) = held_;
  // A header that never ends may have run into its message.
  if (const std::size_t tag = held_.rfind("|>"); body_ == Body::kNone && ending == Ending::kFinished) {
    const std::string_view last = trimmed(std::string_view(held_).substr(tag == std::string::npos ? 0 : tag + 2));
    if (tag == std::string::npos || (contains(last, " ") && !contains(last, "to="))) split.answer = last;
  }
  held_.clear();
  return split;
}

void ChannelSplitter::read_header(ReplySplit& split) {
  const std::string_view near = std::string_view(held_).substr(0, kMaxHeaderBytes);
  const std::size_t end = near.find(kMessageBody);
  if (!may_be_header(near) || (end == std::string_view::npos && near.size() == kMaxHeaderBytes))
    return begin(Body::kFinal, split);
  if (end == std::string_view::npos) return;

  const std::string_view header = near.substr(0, end), recipient = recipient_in(header);
  const std::size_t tag = header.rfind(kThinkChannels.open);
  const std::string_view channel =
      tag == std::string_view::npos ? "" : trimmed(header.substr(tag + kThinkChannels.open.size()));
  if (!recipient.empty()) {
    split.answer.append(kChannelCalls.open).append(recipient).append(kChannelCalls.marks.arguments);
    body_ = Body::kCall;
  } else if (channel.starts_with("analysis")) {
    begin(Body::kReasoning, split);
  } else {
    begin(channel.starts_with("commentary") ? Body::kCommentary : Body::kFinal, split);
  }
  held_.erase(0, end + kMessageBody.size());
}

// Empty unless it is a tool. The kind of the content may follow the name, as in `to=functions.f json`.
std::string_view ChannelSplitter::recipient_in(std::string_view header) const {
  constexpr std::string_view kTo = "to=", kFunctions = "functions.";
  const std::size_t at = header.find(kTo);
  if (at == std::string_view::npos || tools_ == nullptr) return {};
  std::string_view name = header.substr(at + kTo.size());
  name = trimmed(name.substr(0, name.find('<')));
  const bool is_function = name.starts_with(kFunctions);
  if (is_function) name.remove_prefix(kFunctions.size());
  while (!tools_->contains(name) && contains(name, " ")) name = name.substr(0, name.rfind(' '));
  const bool is_party =
      !is_function && !tools_->contains(name) && (name == "assistant" || name == "user" || name == "all");
  return is_party ? "" : name;
}

void ChannelSplitter::begin(Body body, ReplySplit& split) {
  body_ = body;
  if (std::exchange(body == Body::kReasoning ? has_reasoning_ : has_text_, false)) part_of(split) += "\n\n";
}

}  // namespace braid
