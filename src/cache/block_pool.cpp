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

std::int64_t BlockPool::free_blocks() const { return total_blocks_ - std::ssize(holds_) + std::ssize(freed_); }

BlockId BlockPool::take(Holder holder) {
  BRAID_CHECK(free_blocks() > 0);
  if (freed_.empty()) {
    freed_.push_back(static_cast<BlockId>(holds_.size()));
    holds_.emplace_back();
  }
  const BlockId block = freed_.back();
  freed_.pop_back();
  holds_[static_cast<std::size_t>(block)][static_cast<int>(holder)] = 1;
  ++counts_[static_cast<int>(holder)];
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

void BlockPool::change(BlockId block, Holder holder, int by) {
  Holds& holds = holds_.at(static_cast<std::size_t>(block));
  const auto first_holder = [&] { return std::ranges::find_if(holds, std::identity()) - holds.begin(); };
  int& own = holds[static_cast<int>(holder)];
  BRAID_CHECK(first_holder() < std::ssize(holds) && own + by >= 0);
  --counts_[first_holder()];
  own += by;
  if (first_holder() < std::ssize(holds)) {
    ++counts_[first_holder()];
  } else {
    freed_.push_back(block);
  }
}

}  // namespace braid
