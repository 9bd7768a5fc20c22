// Turns a sequence's tokens into text as they arrive: whole characters only, and nothing of a stop string.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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
  bool stopped() const { return stopped_; }

 private:
  // Knuth, Morris and Pratt's search for one stop string.
  class StopSearch {
   public:
    explicit StopSearch(std::string stop);
    // Reads one more byte. Returns whether the text now ends with the stop string.
    bool advance(char byte);
    // The length of the longest start of the stop string that the text ends with.
    std::size_t matched_bytes() const { return matched_bytes_; }

   private:
    std::size_t extend(std::size_t matched_bytes, char byte) const;

    std::string stop_;
    std::vector<std::uint32_t> fallback_;  // for each matched length, the next shorter one that also matches
    std::size_t matched_bytes_ = 0;
  };

  std::string release(std::string_view text, bool is_last);

  Tokenizer tokenizer_;
  std::vector<StopSearch> searches_;
  std::string unfinished_;  // the first bytes of a character
  std::string held_;        // from `held_begin_` on, what may be the start of a stop string
  std::size_t held_begin_ = 0;
  bool stopped_ = false;
};

}  // namespace braid
