// White space and case, as protocols know them.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace braid {

inline constexpr std::string_view kSpace = " \t\r\n";

inline bool is_blank(std::string_view text) { return text.find_first_not_of(kSpace) == std::string_view::npos; }

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return result;
}

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// How many of the last bytes of `text` may be the start of `tag`.
inline std::size_t partial_tag_bytes(std::string_view text, std::string_view tag) {
  std::size_t bytes = std::min(text.size(), tag.size() - 1);
  while (bytes > 0 && !text.ends_with(tag.substr(0, bytes))) --bytes;
  return bytes;
}

}  // namespace braid
