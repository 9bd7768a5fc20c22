#include "cache/block_pool.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <limits>

#include "base/error.h"

namespace braid {

BlockPool::BlockPool(std::int64_t block_count) : total_blocks_(block_count) {
  BRAID_CHECK(block_count >= 0 && block_count <= std::numeric_limits<std::uint32_t>::max());
}

std::int64_t BlockPool::free_blocks() const { return total_blocks_ - std::ssize(uses_) + std::ssize(freed_); }

BlockId BlockPool::take(Holder holder) {
  BRAID_CHECK(free_blocks() > 0);
  if (freed_.empty()) {
    freed_.push_back(static_cast<BlockId>(uses_.size()));
    uses_.emplace_back();
  }
  const BlockId block = freed_.back();
  freed_.pop_back();
  Use& use = uses_[static_cast<std::size_t>(block)];
  use.holds[static_cast<int>(holder)] = 1;
  count(use, 1);
  return block;
}

void BlockPool::hold(const BlockLists& lists, Holder holder) {
  for (const std::vector<BlockId>& list : lists) {
    for (const BlockId block : list) hold(block, holder);
  }
}

// Backwards, so that the next sequence takes them in the same order and neighbours stay neighbours.
void BlockPool::release(const BlockLists& lists, Holder holder) {
  for (auto list = lists.rbegin(); list != lists.rend(); ++list) {
    for (auto block = list->rbegin(); block != list->rend(); ++block) release(*block, holder);
  }
}

void BlockPool::protect(std::span<const BlockId> blocks, int by) {
  for (const BlockId block : blocks) {
    Use& use = uses_[static_cast<std::size_t>(block)];
    count(use, -1);
    use.protections += by;
    count(use, 1);
  }
}

void BlockPool::change(BlockId block, Holder holder, int by) {
  Use& use = uses_.at(static_cast<std::size_t>(block));
  int& own = use.holds[static_cast<int>(holder)];
  BRAID_CHECK(!use.is_free() && own + by >= 0);
  count(use, -1);
  own += by;
  if (!use.is_free()) return count(use, 1);
  BRAID_CHECK(use.protections == 0);
  freed_.push_back(block);
}

void BlockPool::count(const Use& use, int sign) {
  counts_[std::ranges::find_if(use.holds, std::identity()) - use.holds.begin()] += sign;
  if (use.protections == 0) return;
  protected_blocks_ += sign;
  if (!use.is_live()) resting_protected_blocks_ += sign;
}

}  // namespace braid
