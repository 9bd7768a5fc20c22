#include "cache/block_pool.h"

#include <iterator>
#include <limits>

#include "base/error.h"

namespace braid {

BlockPool::BlockPool(std::int64_t block_count) : total_blocks_(block_count) {
  BRAID_CHECK(block_count >= 0 && block_count <= std::numeric_limits<std::uint32_t>::max());
}

std::int64_t BlockPool::free_blocks() const { return total_blocks_ - first_unused_ + std::ssize(freed_); }

BlockId BlockPool::take() {
  BRAID_CHECK(free_blocks() > 0);
  if (freed_.empty()) return static_cast<BlockId>(first_unused_++);
  const BlockId block = freed_.back();
  freed_.pop_back();
  return block;
}

void BlockPool::give_back(BlockId block) {
  BRAID_CHECK(static_cast<std::int64_t>(block) < first_unused_ && std::ssize(freed_) < first_unused_);
  freed_.push_back(block);
}

}  // namespace braid
