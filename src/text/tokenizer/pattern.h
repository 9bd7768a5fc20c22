// A regular expression of a tokenizer.json, run by PCRE2.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct pcre2_real_code_8;
struct pcre2_real_match_context_8;
struct pcre2_real_match_data_8;

namespace braid::tokenizer {

struct Match {
  std::size_t begin;
  std::size_t end;
};

struct FreePcre2 {
  void operator()(pcre2_real_code_8* code) const;
  void operator()(pcre2_real_match_context_8* context) const;
  void operator()(pcre2_real_match_data_8* data) const;
};

// Any number of threads may use one at once, each through its own Searcher.
class Pattern {
 public:
  // `expression` is in PCRE2's own syntax. Throws kBadCheckpoint.
  explicit Pattern(std::string_view expression);

 private:
  friend class Searcher;
  std::unique_ptr<pcre2_real_code_8, FreePcre2> code_;
};

class Searcher {
 public:
  Searcher();

  // The first match that starts at `from` or later. `text` is valid UTF-8. Throws kInvalidArgument if PCRE2 gives up.
  std::optional<Match> find(const Pattern& pattern, std::string_view text, std::size_t from = 0);

 private:
  std::unique_ptr<pcre2_real_match_context_8, FreePcre2> limits_;
  std::unique_ptr<pcre2_real_match_data_8, FreePcre2> data_;
};

}  // namespace braid::tokenizer
