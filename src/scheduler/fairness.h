// Keeps one client from taking all places, and one grammar from taking all time.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "scheduler/sequence.h"

namespace braid {

// How the running sequences are shared among API keys, and within each key among its salts, at one moment.
class Shares {
 public:
  // The oldest comes first. All outlive it.
  explicit Shares(std::span<Sequence* const> running);

  // One of the key that has the most, if that is far more than the newcomer's has. Otherwise one of its own key, if a
  // salt there has far more than its own. Either is the youngest of its key's largest salt. Null if nobody yields.
  Sequence* who_yields_to(const Sequence& newcomer) const;

 private:
  struct Scope {
    int count = 0;
    std::unordered_map<std::string_view, int> by_salt;
    int most = 0;  // of one salt
    Sequence* youngest_of_most = nullptr;
  };

  std::unordered_map<std::uint64_t, Scope> scopes_;
  int most_ = 0;  // of one scope
  Sequence* yielder_of_most_ = nullptr;
};

// Sequences with costly masks take turns, and share one allowance of work for each step.
class MaskTurns {
 public:
  static void note_work(Sequence& sequence, std::int64_t work);
  static bool is_costly(const Sequence& sequence);

  // Removes those that sit out this step. It never removes all.
  void thin_out(std::vector<Sequence*>& decodes);

 private:
  std::int64_t debt_ = 0;  // work that the allowances of past steps have not covered
};

}  // namespace braid
