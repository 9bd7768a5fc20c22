// The arena's one free list, and who holds each block. It knows ids only, and its memory follows the most blocks that
// were ever in use.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "plan/transfer.h"

namespace braid {

enum class Holder { kSequence, kEntry, kDisk };

class BlockPool {
 public:
  explicit BlockPool(std::int64_t block_count);

  std::int64_t total_blocks() const { return total_blocks_; }
  std::int64_t free_blocks() const;
  // A block counts for the first kind that holds it, in the order of Holder.
  std::int64_t blocks_of(Holder holder) const { return counts_[static_cast<int>(holder)]; }
  bool is_live(BlockId block) const { return uses_[static_cast<std::size_t>(block)].is_live(); }
  // Those that a protected entry needs, and those of them that no sequence holds.
  std::int64_t protected_blocks() const { return protected_blocks_; }
  std::int64_t resting_protected_blocks() const { return resting_protected_blocks_; }

  // The block that was freed last, so that no more of the arena is touched than the load needs. One must be free.
  BlockId take(Holder holder);
  void hold(BlockId block, Holder holder) { change(block, holder, 1); }
  void hold(const BlockLists& lists, Holder holder);
  void release(BlockId block, Holder holder) { change(block, holder, -1); }
  void release(const BlockLists& lists, Holder holder);
  // `by` is 1 or -1. The blocks are held meanwhile.
  void protect(std::span<const BlockId> blocks, int by);

 private:
  struct Use {
    std::array<int, 3> holds{};  // by Holder
    int protections = 0;

    bool is_live() const { return holds[static_cast<int>(Holder::kSequence)] > 0; }
    bool is_free() const { return (holds[0] | holds[1] | holds[2]) == 0; }
  };

  void change(BlockId block, Holder holder, int by);
  void count(const Use& use, int sign);

  std::int64_t total_blocks_;
  std::vector<Use> uses_;  // of each block that was ever taken
  std::vector<BlockId> freed_;
  std::array<std::int64_t, 3> counts_{};
  std::int64_t protected_blocks_ = 0;
  std::int64_t resting_protected_blocks_ = 0;
};

}  // namespace braid
