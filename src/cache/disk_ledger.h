// What the cache knows of the disk: which prefixes it holds, and which transfers are under way.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "cache/block_pool.h"

namespace braid {

class DiskLedger {
 public:
  // The pool outlives it.
  explicit DiskLedger(BlockPool& pool) : pool_(pool) {}

  bool has(std::uint64_t hash) const { return !stored_.empty() && stored_.contains(hash); }
  bool is_busy() const { return !running_.empty(); }

  // Gives it an id, and holds its blocks. The disk works in order, so a write can be read at once.
  TransferId start(Transfer transfer);
  // Those that were started since the last call.
  std::vector<Transfer> take_started();
  // A prefix whose transfer failed is forgotten.
  void hear(const DiskNews& news);

 private:
  struct Running {
    std::uint64_t hash = 0;
    BlockLists blocks;
  };

  BlockPool& pool_;
  std::unordered_set<std::uint64_t> stored_;
  std::unordered_map<TransferId, Running> running_;
  std::vector<Transfer> started_;
  std::uint64_t transfers_ = 0;
};

}  // namespace braid
