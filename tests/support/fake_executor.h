// An executor with no model. It follows a script, and throws if a plan would give a real model a wrong state.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <stdexcept>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "plan/arena_layout.h"
#include "plan/executor.h"

namespace braid::test {

// A script returns this in place of a token, for logits that are not finite.
inline constexpr TokenId kNonFinite = -1;

struct FakeSequence {
  SamplingSettings settings;
  std::vector<TokenId> tokens;  // the prompt, then all that was drawn
  std::size_t prompt_tokens = 0;

  std::size_t new_tokens() const { return tokens.size() - prompt_tokens; }
};

struct FakeScript {
  // If not set, a hash of the tokens so far, and of the seed unless the request is greedy.
  std::function<TokenId(const FakeSequence&)> next_token;
  // Runs first in each step. It may block or throw.
  std::function<void(const StepPlan&)> before_step;
};

// Answers every prompt with `reply`, again and again.
inline FakeScript replying(std::vector<TokenId> reply) {
  return {
      [reply = std::move(reply)](const FakeSequence& sequence) { return reply[sequence.new_tokens() % reply.size()]; }};
}

// Pages of 16 tokens if `paged`, and a fixed state of so many blocks unless that is 0.
inline ArenaLayout fake_layout(bool paged = true, int fixed_blocks = 2) {
  ArenaLayout layout{.block_bytes = 1024};
  if (paged) layout.groups.push_back({Retention::kEveryToken, 64, kPageTokenUnit, 0});
  if (fixed_blocks > 0)
    layout.groups.push_back({Retention::kFixed, fixed_blocks * layout.block_bytes, 0, fixed_blocks});
  return layout;
}

class FakeExecutor final : public Executor {
 public:
  FakeExecutor(ArenaLayout layout, std::int64_t block_count, int vocab_size, FakeScript script = {})
      : layout_(std::move(layout)), block_count_(block_count), vocab_size_(vocab_size), script_(std::move(script)) {}

  void open(SequenceId sequence, const SamplingSettings& settings, std::span<const TokenId> prompt) override {
    const FakeSequence opened{settings, {prompt.begin(), prompt.end()}, prompt.size()};
    require(sequences_.emplace(sequence, opened).second, "a sequence was opened twice");
    ++open_sequences_;
  }

  void close(SequenceId sequence) override {
    require(sequences_.erase(sequence) == 1, "a sequence was closed that is not open");
    --open_sequences_;
  }

  StepResult run(const StepPlan& plan) override {
    if (script_.before_step) script_.before_step(plan);
    require(std::unordered_set(plan.blocks.begin(), plan.blocks.end()).size() == plan.blocks.size(),
            "a block is used twice in a step");
    StepResult result;
    for (const Span& span : plan.spans) result.spans.push_back(run_span(plan, span));
    return result;
  }

  // Any thread may ask.
  int open_sequences() const { return open_sequences_; }

  // The log-probabilities that it gives `token` at `position`.
  static TokenLogprobs logprobs_at(std::size_t position, TokenId token, int top_count, int vocab_size) {
    TokenLogprobs logprobs{token, -static_cast<float>(position) / 64};
    for (int rank = 0; rank < top_count; ++rank) {
      logprobs.top.push_back({(token + rank) % vocab_size, logprobs.logprob - static_cast<float>(rank)});
    }
    return logprobs;
  }

 private:
  static void require(bool condition, const char* fault) {
    if (!condition) throw std::logic_error(fault);
  }

  static std::uint64_t hash(std::uint64_t state, std::uint64_t value) {
    state = (state + value + 1) * 0x9e3779b97f4a7c15;
    return state ^ (state >> 29);
  }

  SpanResult run_span(const StepPlan& plan, const Span& span) {
    FakeSequence& sequence = sequences_.at(span.sequence);
    const std::size_t end = span.cache_index + span.token_count;
    require(span.token_count > 0 && end <= sequence.tokens.size(), "a span is empty or runs past its sequence");
    require(std::ranges::equal(std::span(plan.tokens).subspan(span.first_row, span.token_count),
                               std::span(sequence.tokens).subspan(span.cache_index, span.token_count)),
            "a span has the wrong tokens");
    require(span.position == span.cache_index, "a span has the wrong position");
    require((span.source == StateSource::kZero) == (span.cache_index == 0), "a span starts from the wrong state");
    require(span.samples == (end == sequence.tokens.size()), "a span samples in the wrong place");
    for (int group = 0; group < std::ssize(layout_.groups); ++group) use_blocks(plan, span, group);

    SpanResult result;
    for (int row = span.score_begin; row < span.score_end; ++row) {
      const TokenId next = row + 1 < span.token_count ? plan.tokens[span.first_row + row + 1] : span.next_token;
      result.scores.push_back(
          logprobs_at(span.cache_index + row + 1, next, sequence.settings.prompt_logprobs.value_or(0), vocab_size_));
    }
    if (!span.samples) return result;
    const TokenId token = script_.next_token ? script_.next_token(sequence) : hashed_token(sequence);
    if (token == kNonFinite) return {.non_finite = true};
    const std::optional<int> top_count = sequence.settings.logprobs;
    result.sampled = top_count ? logprobs_at(end, token, *top_count, vocab_size_) : TokenLogprobs{token};
    sequence.tokens.push_back(token);
    return result;
  }

  // Each cell is stamped with whose it is and which token it holds, and is checked whenever a model would read it.
  void use_blocks(const StepPlan& plan, const Span& span, int group) {
    const StateGroup& shape = layout_.groups[group];
    const std::span<const BlockId> blocks = plan.blocks_of(span, group);
    const int end = span.cache_index + span.token_count;
    require(std::ssize(blocks) == shape.blocks_for(end), "a span has the wrong number of blocks");
    for (int index = 0; index < std::ssize(blocks); ++index) {
      require(static_cast<std::int64_t>(blocks[index]) < block_count_, "a block is outside the arena");
      const std::uint64_t owner = hash(hash(hash(0, static_cast<std::uint64_t>(span.sequence)), group), index);
      std::vector<std::uint64_t>& cells = cells_[blocks[index]];
      cells.resize(std::max(shape.tokens_per_page, 1));
      if (shape.retention == Retention::kFixed) {
        require(span.source == StateSource::kZero || cells[0] == hash(owner, span.cache_index), "a state is stale");
        cells[0] = hash(owner, end);
        continue;
      }
      const int first = index * shape.tokens_per_page;
      for (int token = first; token < std::min(first + shape.tokens_per_page, end); ++token) {
        if (token >= span.cache_index) cells[token - first] = hash(owner, token);
        require(cells[token - first] == hash(owner, token), "a page is stale");
      }
    }
  }

  TokenId hashed_token(const FakeSequence& sequence) const {
    std::uint64_t state = sequence.settings.temperature > 0 ? sequence.settings.seed : 0;
    for (const TokenId token : sequence.tokens) state = hash(state, token);
    return static_cast<TokenId>(state % vocab_size_);
  }

  ArenaLayout layout_;
  std::int64_t block_count_;
  int vocab_size_;
  FakeScript script_;
  std::unordered_map<SequenceId, FakeSequence> sequences_;
  std::unordered_map<BlockId, std::vector<std::uint64_t>> cells_;
  std::atomic<int> open_sequences_ = 0;
};

}  // namespace braid::test
