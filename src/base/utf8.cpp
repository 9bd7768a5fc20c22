#include "base/utf8.h"

namespace braid {

Utf8Char first_char(std::string_view text) {
  constexpr char32_t kReplacement = 0xfffd;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, Utf8Status::kValid};
  if (lead < 0xc2 || lead > 0xf4) return {kReplacement, 1, Utf8Status::kInvalid};

  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  char32_t code = lead & (0x7fU >> length);
  for (std::size_t at = 1; at < length; ++at) {
    if (at == text.size()) return {kReplacement, at, Utf8Status::kIncomplete};
    const auto byte = static_cast<unsigned char>(text[at]);
    if (byte < low || byte > high) return {kReplacement, at, Utf8Status::kInvalid};
    code = code << 6 | (byte & 0x3fU);
    low = 0x80;
    high = 0xbf;
  }
  return {code, length, Utf8Status::kValid};
}

std::size_t find_invalid_utf8(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    const Utf8Char next = first_char(text.substr(at));
    if (next.status != Utf8Status::kValid) return at;
    at += next.bytes;
  }
  return std::string_view::npos;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const Utf8Char next = first_char(bytes);
    append_utf8(text, next.code);
    bytes.remove_prefix(next.bytes);
  }
  return text;
}

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int trailing = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xff80U >> trailing) | (code >> (6 * trailing)));
  for (int left = trailing - 1; left >= 0; --left) text += static_cast<char>(0x80U | ((code >> (6 * left)) & 0x3fU));
}

std::string_view without_bom(std::string_view text) {
  constexpr std::string_view kBom = "\xef\xbb\xbf";
  return text.starts_with(kBom) ? text.substr(kBom.size()) : text;
}

}  // namespace braid
