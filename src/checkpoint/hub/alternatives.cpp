#include "checkpoint/hub/alternatives.h"

#include <algorithm>
#include <cmath>

namespace braid::hub {
namespace {

constexpr int kMaxTrials = 16;  // a header with a large vocabulary has 10 MiB

}  // namespace

Alternative find_alternative(std::vector<Candidate> others, std::uint64_t refused_bytes, Verdict verdict,
                             const std::function<Verdict(const std::string& name)>& judge) {
  std::ranges::stable_sort(others, {}, &Candidate::size_bytes);
  const auto drop_from = [&](std::uint64_t bytes) {
    std::erase_if(others, [&](const Candidate& other) { return other.size_bytes >= bytes; });
  };
  const auto distance = [&](const Candidate& other) {
    return std::abs(std::log1p(static_cast<double>(other.size_bytes)) - std::log1p(static_cast<double>(refused_bytes)));
  };
  bool bisects = verdict == Verdict::kTooLarge;
  if (bisects) drop_from(refused_bytes);
  std::optional<Candidate> best;
  for (int trial = 0; trial < kMaxTrials && !others.empty(); ++trial) {
    const auto next =
        bisects ? others.begin() + std::ssize(others) / 2 : std::ranges::min_element(others, {}, distance);
    const Candidate tried = std::move(*next);
    const Verdict found = judge(tried.name);
    others.erase(found == Verdict::kRuns ? others.begin() : next, next + 1);
    if (found == Verdict::kRuns) best = tried;
    if (best && !bisects) break;
    if (found == Verdict::kTooLarge) {
      drop_from(tried.size_bytes);
      bisects = true;
    }
  }
  return {best, others.empty()};
}

}  // namespace braid::hub
