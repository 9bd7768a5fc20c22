#include "scheduler/fairness.h"

#include <algorithm>
#include <utility>

namespace braid {
namespace {

// Twice as many and some besides, so that two clients never push each other out in turn.
bool is_far_more(int theirs, int own) { return theirs >= 2 * own + 8; }

// In the grammar's units of work. One mask may take 300,000.
constexpr std::int64_t kCostlyLoad = 10'000, kStepAllowance = 40'000;
constexpr std::int64_t kLoadSteps = 8;  // so that a single hard mask of an ordinary schema does not count

}  // namespace

Shares::Shares(std::span<Sequence* const> running) {
  for (Sequence* sequence : running) {
    Scope& scope = scopes_[sequence->tenancy.scope];
    if (const int count = ++scope.by_salt[sequence->requester.salt]; count >= scope.most) {
      scope.most = count;
      scope.youngest_of_most = sequence;
    }
    if (++scope.count < most_) continue;
    most_ = scope.count;
    yielder_of_most_ = scope.youngest_of_most;
  }
}

Sequence* Shares::who_yields_to(const Sequence& newcomer) const {
  const auto found = scopes_.find(newcomer.tenancy.scope);
  if (is_far_more(most_, found == scopes_.end() ? 0 : found->second.count)) return yielder_of_most_;
  if (found == scopes_.end()) return nullptr;
  const Scope& scope = found->second;
  const auto own = scope.by_salt.find(newcomer.requester.salt);
  return is_far_more(scope.most, own == scope.by_salt.end() ? 0 : own->second) ? scope.youngest_of_most : nullptr;
}

void MaskTurns::note_work(Sequence& sequence, std::int64_t work) {
  sequence.mask_load += (work - sequence.mask_load) / kLoadSteps;
}

bool MaskTurns::is_costly(const Sequence& sequence) { return sequence.mask_load > kCostlyLoad; }

void MaskTurns::thin_out(std::vector<Sequence*>& decodes) {
  const auto costly = std::ranges::partition(decodes, [](const Sequence* next) { return !is_costly(*next); });
  const bool has_others = costly.begin() != decodes.begin();
  debt_ = has_others ? std::max<std::int64_t>(debt_ - kStepAllowance, 0) : 0;
  std::ranges::sort(costly, {}, [](const Sequence* next) { return std::pair(next->last_step, next->arrival); });
  auto resting = costly.begin();
  for (; resting != costly.end() && debt_ < kStepAllowance; ++resting) debt_ += (*resting)->mask_load;
  decodes.erase(resting, decodes.end());
}

}  // namespace braid
