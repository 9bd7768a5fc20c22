// Cuts a template into tokens, and applies its white space rules: trim_blocks, lstrip_blocks, "-" and "+".
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace braid::jinja {

struct Token {
  enum class Kind { kData, kOutputBegin, kBlockBegin, kTagEnd, kName, kString, kInteger, kFloat, kOperator, kEnd };

  Kind kind;
  std::string text;  // a string's is without quotes and escapes
  int line;
};

// The last token is kEnd.
std::vector<Token> tokenize(std::string_view source);

}  // namespace braid::jinja
