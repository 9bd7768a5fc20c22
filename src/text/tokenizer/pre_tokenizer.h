// Cuts text into the words that BPE sees one at a time.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <variant>

#include "text/tokenizer/pattern.h"

namespace braid::tokenizer {

// Cuts a piece where a pattern's matches, the delimiters, begin and end.
struct Split {
  enum class Delimiters { kIsolated, kRemoved, kMergedWithPrevious, kMergedWithNext, kContiguous };

  Pattern pattern;
  Delimiters delimiters = Delimiters::kIsolated;
  bool inverted = false;  // what lies between the matches are the delimiters
};

// Puts a space before a piece that does not start with one.
struct PrefixSpace {};

using PreTokenizerStep = std::variant<Split, PrefixSpace>;

// Each step works on the pieces that the step before it made. No word is empty.
void for_each_word(std::string_view text, std::span<const PreTokenizerStep> steps, Searcher& searcher,
                   const std::function<void(std::string_view)>& visit);

}  // namespace braid::tokenizer
