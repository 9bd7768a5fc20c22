// Steers one sequence: it ends the reasoning at its budget, and holds the answer to a grammar.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "grammar/grammar.h"
#include "plan/token_filter.h"
#include "text/reply/reply_reader.h"

namespace braid {

// It never limits what the reasoning says. If the model ends its turn there, but owes an answer, the think block is
// closed instead.
class Guide final : public TokenFilter {
 public:
  // All but the grammar outlives it.
  Guide(const Tokenizer& tokenizer, const ReplyRules& rules, std::span<const TokenId> eos_tokens,
        const std::optional<Grammar>& grammar, std::optional<int> thinking_budget);

  std::span<const std::uint32_t> mask() override;
  bool try_accept(TokenId token) override;
  TokenId accept(TokenId token) override;
  bool is_over() const override { return has_ended() || !failure_.empty(); }
  std::vector<TokenId> forced_tokens() override;

  bool has_ended() const { return cursor_ && cursor_->has_ended(); }
  std::int64_t take_work() { return cursor_ ? cursor_->take_work() : 0; }
  // Why the grammar cannot go on, or empty. The last token is then void.
  const std::string& failure() const { return failure_; }

 private:
  bool is_constrained() const;
  bool opens_reasoning(TokenId token) const;
  bool is_barred(TokenId token) const;
  void count_reasoning(TokenId token);
  void follow(TokenId token);
  template <class Work>
  void guarded(Work work);

  const Tokenizer& tokenizer_;
  const ReplyRules& rules_;
  std::span<const TokenId> eos_tokens_;
  std::optional<GrammarCursor> cursor_;
  int vocab_size_;                         // the model's, if there is a grammar
  std::span<const TokenId> special_tags_;  // of its vocabulary
  ReasoningSplitter splitter_;
  std::optional<int> budget_tokens_;  // that are left
  std::deque<TokenId> owed_tokens_;   // take the place of the next ones that are drawn
  std::string label_left_;            // of the think block; the budget does not count it
  bool has_closed_ = false;           // it has ended some reasoning
  bool has_begun_ = false;
  std::string failure_;
};

}  // namespace braid
