// The arena's one free list. It knows ids only, and its memory follows the most blocks that were ever in use.
#pragma once

#include <cstdint>
#include <vector>

#include "base/ids.h"

namespace braid {

class BlockPool {
 public:
  explicit BlockPool(std::int64_t block_count);

  std::int64_t total_blocks() const { return total_blocks_; }
  std::int64_t free_blocks() const;

  // The block that was freed last, so that no more of the arena is touched than the load needs. One must be free.
  BlockId take();
  void give_back(BlockId block);

 private:
  std::int64_t total_blocks_;
  std::int64_t first_unused_ = 0;
  std::vector<BlockId> freed_;
};

}  // namespace braid
