#include "text/text_stream.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace braid {

TextStream::StopSearch::StopSearch(std::string stop) : stop_(std::move(stop)), fallback_(stop_.size() + 1) {
  for (std::size_t at = 1; at < stop_.size(); ++at) fallback_[at + 1] = extend(fallback_[at], stop_[at]);
}

std::size_t TextStream::StopSearch::extend(std::size_t matched_bytes, char byte) const {
  while (matched_bytes > 0 && stop_[matched_bytes] != byte) matched_bytes = fallback_[matched_bytes];
  return stop_[matched_bytes] == byte ? matched_bytes + 1 : 0;
}

bool TextStream::StopSearch::advance(char byte) {
  matched_bytes_ = extend(matched_bytes_, byte);
  return matched_bytes_ == stop_.size();
}

TextStream::TextStream(const Tokenizer& tokenizer, std::span<const std::string> stop_strings) : tokenizer_(tokenizer) {
  for (const std::string& stop : stop_strings) {
    // Part of a character is no text: it could only cut one in two.
    if (!stop.empty() && find_invalid_utf8(stop) == std::string_view::npos) searches_.emplace_back(stop);
  }
}

std::string TextStream::push(TokenId token) {
  if (tokenizer_.is_special(token)) return {};
  unfinished_ += tokenizer_.bytes_of(token);
  std::string text;
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const Utf8Char next = first_char(rest);
    if (next.status == Utf8Status::kIncomplete) break;
    append_utf8(text, next.code);
    rest.remove_prefix(next.bytes);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return release(text, false);
}

std::string TextStream::finish() { return release(repair_utf8(std::exchange(unfinished_, {})), true); }

std::string TextStream::release(std::string_view text, bool is_last) {
  if (stopped_) return {};
  const std::size_t text_begin = held_.size();
  held_ += text;

  std::size_t stop_begin = std::string::npos;
  std::size_t doubtful_bytes = 0;
  for (StopSearch& search : searches_) {
    const auto last = std::ranges::find_if(text, [&](char byte) { return search.advance(byte); });
    if (last != text.end()) {
      stop_begin = std::min(stop_begin, text_begin + (last - text.begin()) + 1 - search.matched_bytes());
    }
    doubtful_bytes = std::max(doubtful_bytes, search.matched_bytes());
  }
  stopped_ = stop_begin != std::string::npos;

  const std::size_t end = stopped_ ? stop_begin : held_.size() - (is_last ? 0 : doubtful_bytes);
  std::string certain = held_.substr(held_begin_, end - held_begin_);
  held_begin_ = end;
  // Moving what is held only when as much has gone keeps the time linear under a long stop string.
  if (2 * held_begin_ >= held_.size()) held_.erase(0, std::exchange(held_begin_, 0));
  return certain;
}

}  // namespace braid
