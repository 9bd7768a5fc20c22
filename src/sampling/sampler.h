// Turns a row of logits into a sequence's next token, and into log-probabilities.
#pragma once

#include <optional>
#include <span>

#include "braid/output.h"
#include "kernels/logits/logits.h"
#include "plan/sampling_settings.h"

namespace braid {

// One thread's working memory, for any number of sequences.
class SamplingScratch {
 public:
  SamplingScratch(const kernels::LogitKernels& kernels, int vocab_size);
};

// One sequence's settings and the history that its penalties need.
class Sampler {
 public:
  Sampler(SamplingSettings settings, std::span<const TokenId> prompt);

  // Draws the next token and adds it to the history. May overwrite `logits`. Empty if one of them is not finite.
  std::optional<TokenLogprobs> draw(std::span<float> logits, SamplingScratch& scratch);

  // The log-probabilities at a position of the prompt, where `token` follows. Empty if a logit is not finite.
  // Several threads may call it at once, also while another one draws.
  std::optional<TokenLogprobs> score(std::span<const float> logits, TokenId token, SamplingScratch& scratch) const;
};

}  // namespace braid
