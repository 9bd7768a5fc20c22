// Reads and writes UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace braid {

enum class Utf8Status { kValid, kIncomplete, kInvalid };

struct Utf8Char {
  char32_t code;      // U+FFFD unless valid
  std::size_t bytes;  // at least 1; if not valid, the bytes that one U+FFFD replaces
  Utf8Status status;  // kIncomplete: the text ends inside a character that may yet be valid
};

// The first character of a text that is not empty.
Utf8Char first_char(std::string_view text);

// The offset of the first byte that is not part of a valid character, or npos.
std::size_t find_invalid_utf8(std::string_view text);

// Replaces each broken sequence with U+FFFD, as Python and Rust do.
std::string repair_utf8(std::string_view bytes);

void append_utf8(std::string& text, char32_t code);

std::string_view without_bom(std::string_view text);

}  // namespace braid
