// Tries tags against text that may be unfinished, and notes when only more text could tell.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "base/ascii.h"
#include "text/reply/toolset.h"

namespace braid {

// It looks a bounded way ahead, so trying again when more has come costs little.
class Lookahead {
 public:
  explicit Lookahead(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }
  // Whether something failed only because the text ended.
  bool is_starved() const { return is_starved_; }
  void rewind(std::string_view rest) { rest_ = rest; }

  bool sees(std::string_view tag) {
    is_starved_ |= rest_.size() < tag.size() && tag.starts_with(rest_);
    return rest_.starts_with(tag);
  }

  bool take(std::string_view tag) {
    if (!sees(tag)) return false;
    rest_.remove_prefix(tag.size());
    return true;
  }

  Lookahead& skip_space() {
    const std::string_view near = rest_.substr(0, kMaxSpaceBytes);
    rest_.remove_prefix(std::min(near.find_first_not_of(kSpace), near.size()));
    return *this;
  }

  // A name on one line, and the `end` after it.
  std::optional<std::string_view> take_name(char end) {
    const std::string_view near = rest_.substr(0, kMaxToolNameBytes + 1);
    const auto stop =
        std::ranges::find_if(near, [end](char byte) { return byte == end || byte == '<' || byte == '\n'; });
    const std::string_view name(near.begin(), stop);
    is_starved_ |= name.size() == rest_.size();
    if (stop == near.end() || *stop != end || !is_tool_name(trimmed(name))) return std::nullopt;
    rest_.remove_prefix(name.size() + 1);
    return trimmed(name);
  }

  // A name or a number in Python. Empty if there is none.
  std::string_view take_word() {
    const std::string_view near = rest_.substr(0, kMaxToolNameBytes);
    const auto ends_word = [](char byte) {
      return static_cast<unsigned char>(byte) <= ' ' || contains(",()[]{}<>='\"\\", {&byte, 1});
    };
    const std::string_view word(near.begin(), std::ranges::find_if(near, ends_word));
    is_starved_ |= word.size() == rest_.size();
    rest_.remove_prefix(word.size());
    return word;
  }

  std::optional<char32_t> take_hex(std::size_t digits) {
    const std::string_view near = rest_.substr(0, digits);
    std::uint32_t code = 0;
    const std::size_t found = std::from_chars(near.data(), near.data() + near.size(), code, 16).ptr - near.data();
    is_starved_ |= found < digits && found == rest_.size();
    if (found < digits) return std::nullopt;
    rest_.remove_prefix(digits);
    return code;
  }

  // What comes before the first of `ends`, if that is at most `max_bytes`. The end itself stays.
  std::optional<std::string_view> take_before(std::initializer_list<std::string_view> ends, std::size_t max_bytes) {
    const std::string_view start = rest_;
    for (std::size_t bytes = 0; bytes <= std::min(max_bytes, start.size()); ++bytes) {
      rest_ = start.substr(bytes);
      if (std::ranges::any_of(ends, [this](std::string_view end) { return sees(end); })) return start.substr(0, bytes);
    }
    rest_ = start;
    return std::nullopt;
  }

  // All before the first of `stops`, or all there is.
  std::string_view take_until(std::string_view stops) {
    const std::string_view run = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(run.size());
    return run;
  }

 private:
  static constexpr std::size_t kMaxSpaceBytes = 64;

  std::string_view rest_;
  bool is_starved_ = false;
};

}  // namespace braid
