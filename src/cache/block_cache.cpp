#include "cache/block_cache.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"

namespace braid {

BlockCache::BlockCache(const ArenaLayout& layout, std::int64_t block_count)
    : groups_(layout.groups), pool_(block_count) {}

std::int64_t BlockCache::missing_blocks(const BlockTable& table, std::int64_t tokens) const {
  std::int64_t needed = 0;
  for (const StateGroup& group : groups_) needed += group.blocks_for(tokens);
  return std::max<std::int64_t>(needed - table.block_count_, 0);
}

bool BlockCache::reserve(BlockTable& table, std::int64_t tokens) {
  const std::int64_t missing = missing_blocks(table, tokens);
  if (missing > pool_.free_blocks()) return false;
  table.groups_.resize(groups_.size());
  for (int group = 0; group < group_count(); ++group) {
    std::vector<BlockId>& list = table.groups_[group];
    const std::int64_t needed = groups_[group].blocks_for(tokens);
    while (std::ssize(list) < needed) list.push_back(pool_.take());
  }
  table.block_count_ += missing;
  return true;
}

void BlockCache::release(BlockTable& table) {
  // Backwards, so that the next sequence takes them in the same order and neighbours stay neighbours.
  for (auto list = table.groups_.rbegin(); list != table.groups_.rend(); ++list) {
    for (auto block = list->rbegin(); block != list->rend(); ++block) pool_.give_back(*block);
  }
  table.groups_.clear();
  table.block_count_ = 0;
}

std::span<const BlockId> BlockCache::blocks(const BlockTable& table, int group, std::int64_t tokens) const {
  const std::int64_t count = groups_[group].blocks_for(tokens);
  BRAID_CHECK(group < std::ssize(table.groups_) && count <= std::ssize(table.groups_[group]));
  return std::span(table.groups_[group]).first(count);
}

}  // namespace braid
