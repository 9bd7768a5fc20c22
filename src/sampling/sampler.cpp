#include "sampling/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/error.h"

namespace braid {
namespace {

// Factors beyond this, or below its inverse, act like it. So logits keep their order and no product is NaN.
constexpr double kLargestFactor = 1e30;
constexpr RankedToken kNoLimit{-std::numeric_limits<float>::infinity(), 0};

double bounded_factor(double factor) { return std::clamp(factor, 1 / kLargestFactor, kLargestFactor); }

float to_finite(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value, -kLargest, kLargest));
}

// SplitMix64's step: a bijection in which each bit of the input moves every bit of the output.
std::uint64_t mix(std::uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// Uniform between 0 and 1, and neither of them.
double random_fraction(std::uint64_t seed, std::uint64_t position, std::uint64_t attempt) {
  return (static_cast<double>(mix(mix(mix(seed) + position) + attempt) >> 12) + 0.5) * 0x1p-52;
}

// The limit that lets `last` pass, and nothing after it.
RankedToken just_after(RankedToken last) { return {last.logit, last.token + 1}; }

class LogSoftmax {
 public:
  explicit LogSoftmax(const LogitRow& row) : max_(row.max()), log_sum_(row.log_sum()) {}
  float operator()(float logit) const { return to_finite((logit - max_) - log_sum_); }

 private:
  double max_;
  double log_sum_;
};

// Returns how many tokens are left. A mask's bits are a coin toss, so whole words take no branch for each.
int apply_mask(std::span<const std::uint32_t> mask, std::span<float> logits) {
  constexpr std::size_t kWordBits = 32, kLanes = 4;
  using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
  using Words = std::uint32_t __attribute__((vector_size(kLanes * sizeof(std::uint32_t))));
  int allowed = 0;
  std::size_t token = 0;
  for (; token + kWordBits <= logits.size(); token += kWordBits) {
    const std::uint32_t word = mask[token / kWordBits];
    allowed += std::popcount(word);
    if (~word == 0) continue;
    Words bits{1, 2, 4, 8};
    for (std::size_t first = token; first < token + kWordBits; first += kLanes, bits <<= kLanes) {
      Floats values;
      std::memcpy(&values, &logits[first], sizeof values);
      values = (word & bits) != 0 ? values : Floats{} + kMaskedLogit;
      std::memcpy(&logits[first], &values, sizeof values);
    }
  }
  for (; token < logits.size(); ++token) {
    const bool is_allowed = (mask[token / kWordBits] >> token % kWordBits & 1) != 0;
    allowed += is_allowed ? 1 : 0;
    if (!is_allowed) logits[token] = kMaskedLogit;
  }
  return allowed;
}

void reassign(LogitRow& row, std::span<const float> logits) {
  const bool finite = row.assign(logits);
  BRAID_CHECK(finite);
}

std::vector<Candidate> likeliest(LogitRow& row, const LogSoftmax& logprob_of, int count) {
  std::vector<Candidate> top;
  top.reserve(count);
  for (const RankedToken& ranked : row.top(count)) top.push_back({ranked.token, logprob_of(ranked.logit)});
  return top;
}

}  // namespace

SamplingScratch::SamplingScratch(const kernels::LogitKernels& kernels, int vocab_size)
    : row_(kernels, vocab_size),
      weights_(kernels, vocab_size),
      adjusted_logits_(std::make_unique_for_overwrite<float[]>(vocab_size)) {}

Sampler::Sampler(SamplingSettings settings, std::span<const TokenId> prompt)
    : settings_(std::move(settings)), position_(prompt.size()) {
  if (settings_.repetition_penalty == 1) return;
  std::vector<TokenId> tokens(prompt.begin(), prompt.end());
  std::ranges::sort(tokens);
  for (const TokenId token : tokens) {
    if (seen_.empty() || seen_.back().token != token) seen_.push_back({token, 0});
  }
}

std::optional<TokenLogprobs> Sampler::draw(std::span<float> logits, SamplingScratch& scratch) {
  LogitRow& row = scratch.row_;
  if (!row.assign(logits)) return std::nullopt;

  TokenLogprobs drawn;
  std::optional<LogSoftmax> logprob_of;
  if (settings_.logprobs) drawn.top = likeliest(row, logprob_of.emplace(row), *settings_.logprobs);

  if (logprob_of && !settings_.reported_tokens.empty()) {
    drawn.top.clear();
    for (const TokenId token : settings_.reported_tokens) drawn.top.push_back({token, (*logprob_of)(logits[token])});
  }

  const bool adjusts = !seen_.empty() || !settings_.logit_bias.empty();
  std::span<float> adjusted = logits;
  if (logprob_of && (adjusts || settings_.filter)) {  // the model's own logits are needed once more
    adjusted = {scratch.adjusted_logits_.get(), logits.size()};
    std::ranges::copy(logits, adjusted.begin());
  }
  if (adjusts) {
    adjust(adjusted);
    reassign(row, adjusted);
  }

  drawn.token = settings_.filter ? choose_allowed(adjusted, scratch)
                                 : choose(row, scratch.weights_, static_cast<int>(logits.size()));
  if (logprob_of) drawn.logprob = (*logprob_of)(logits[drawn.token]);
  remember(drawn.token);
  return drawn;
}

std::optional<TokenLogprobs> Sampler::score(std::span<const float> logits, TokenId token,
                                            SamplingScratch& scratch) const {
  LogitRow& row = scratch.row_;
  if (!row.assign(logits)) return std::nullopt;
  const LogSoftmax logprob_of(row);
  return TokenLogprobs{token, logprob_of(logits[token]),
                       likeliest(row, logprob_of, settings_.prompt_logprobs.value_or(0))};
}

bool Sampler::has_penalty() const {
  return settings_.repetition_penalty != 1 || settings_.presence_penalty != 0 || settings_.frequency_penalty != 0;
}

void Sampler::adjust(std::span<float> logits) const {
  for (const auto& [token, bias] : settings_.logit_bias) logits[token] = to_finite(double{logits[token]} + bias);
  const double repetition = bounded_factor(settings_.repetition_penalty);
  for (const auto& [token, times_drawn] : seen_) {
    double logit = logits[token] < 0 ? logits[token] * repetition : logits[token] / repetition;
    if (times_drawn > 0) logit -= settings_.presence_penalty + double{settings_.frequency_penalty} * times_drawn;
    logits[token] = to_finite(logit);
  }
}

// The mask comes before top-k and top-p, so they count among the allowed tokens.
TokenId Sampler::choose_allowed(std::span<float> logits, SamplingScratch& scratch) const {
  TokenFilter& filter = *settings_.filter;
  LogitRow& row = scratch.row_;
  if (settings_.temperature == 0 && filter.try_accept(row.best().token)) return row.best().token;
  int allowed = static_cast<int>(logits.size());
  if (const std::span<const std::uint32_t> mask = filter.mask(); !mask.empty()) {
    allowed = apply_mask(mask, logits);
    reassign(row, logits);
  }
  return filter.accept(choose(row, scratch.weights_, allowed));
}

TokenId Sampler::choose(LogitRow& row, TokenWeights& weights, int allowed_tokens) const {
  if (settings_.temperature == 0) return row.best().token;

  const auto scale = static_cast<float>(bounded_factor(1.0 / settings_.temperature));
  const bool has_top_k = settings_.top_k > 0 && settings_.top_k < allowed_tokens;
  weights.assign(row, scale, has_top_k ? just_after(row.at_rank(settings_.top_k - 1)) : kNoLimit);
  const double nucleus_weight = settings_.top_p * weights.total();
  if (settings_.min_p > 0) {
    const float lowest_logit = to_finite(row.max() + std::log(double{settings_.min_p}) / scale);
    weights.keep_before(row, {lowest_logit, std::numeric_limits<TokenId>::max()});
  }

  // A token is in the nucleus if those before it weigh less than the nucleus. So draw first and test afterwards, and
  // nothing is sorted. A miss also rules out every later token, which halves the weight on average.
  for (std::uint64_t attempt = 0;; ++attempt) {
    const TokenId token = weights.pick(row, random_fraction(settings_.seed, position_, attempt));
    if (settings_.top_p >= 1) return token;
    weights.keep_before(row, row.at(token));
    if (weights.total() < nucleus_weight || weights.total() == 0) return token;
  }
}

void Sampler::remember(TokenId token) {
  ++position_;
  if (!has_penalty()) return;
  auto seen = std::ranges::lower_bound(seen_, token, {}, &SeenToken::token);
  if (seen == seen_.end() || seen->token != token) seen = seen_.insert(seen, {token, 0});
  ++seen->times_drawn;
}

}  // namespace braid
