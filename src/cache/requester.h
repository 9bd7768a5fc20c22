// What the cache concludes from a request: how far to trust it, and what the entries on its way are worth now.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cache/eviction_order.h"

namespace braid {

struct Requester {
  std::string salt;
  std::vector<Mark> marks;
  std::uint64_t arrival_tick = 0;
  Trust trust = Trust::kNone;
  bool is_idle_read = false;  // a guess: it earns no trust, and replaces nothing
  int preamble_tokens = 0;
  int editable_from = 0;
  int question_from = 0;  // where its last message starts
  int missed_tokens = 0;  // where it wanted an entry that had been evicted

  // Of its entry there. What conversations share must prove itself by being asked for.
  Trust trust_at(const Mark& mark) const;
};

// A request that has just started, `resumed` tokens into its `tokens`.
struct Visit {
  Requester& requester;
  const PrefixTree& tree;
  EvictionOrder& order;
  std::span<const TokenId> tokens;

  // Sets its trust, and demotes a branch that it leaves. `remembered` tokens of it were on the disk, or evicted.
  void judge(int resumed, int remembered) const;
  // Those that it marks are renewed as what it marks them, and tips that it goes past are demoted.
  void pass_entries(int resumed) const;

 private:
  void leave_path(PrefixNode& node, int matched) const;
  void abandon(PrefixNode& top) const;
  bool is_earlier(const Entry& entry) const;
  bool goes_on_from(int position) const;
};

}  // namespace braid
