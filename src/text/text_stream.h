// Turns a sequence's tokens into text as they arrive: whole characters only, and nothing of a stop string.
#pragma once

#include <span>
#include <string>

#include "text/tokenizer.h"

namespace braid {

// The parts, joined, equal the tokenizer's decoding without special tokens, cut before the first stop string.
class TextStream {
 public:
  TextStream(const Tokenizer& tokenizer, std::span<const std::string> stop_strings);

  // The text that is now certain. What may yet become a character or a stop string is held back.
  std::string push(TokenId token);
  // What was held back, when the sequence ends for another reason.
  std::string finish();
  // Whether a stop string has appeared. No text follows it.
  bool stopped() const;
};

}  // namespace braid
