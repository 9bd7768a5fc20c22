// Compiles grammars for one vocabulary, on threads of its own, and keeps the recent ones.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/pending.h"
#include "grammar/grammar.h"
#include "text/tokenizer.h"

namespace braid {

struct GrammarSource {
  std::string format;          // one of XGrammar's structural tags, or its EBNF
  std::string fallback;        // another, in case that one cannot be compiled; may be empty
  std::string field;           // of the request, for the message
  bool starts_freely = false;  // with any text
};

// Any thread may use it. It costs nothing until the first grammar.
class GrammarCompiler {
 public:
  GrammarCompiler(Tokenizer tokenizer, int vocab_size, std::vector<TokenId> eos_tokens);

  // Returns at once. The value throws kInvalidArgument if the source is unfit. Work that nobody waits for is skipped.
  std::shared_ptr<Pending<Grammar>> compile(GrammarSource source) const;

 private:
  struct State;
  std::shared_ptr<State> state_;  // a compilation cannot be interrupted, so its thread may outlive the compiler
};

}  // namespace braid
