// Which blocks hold each sequence's states. Blocks reach a sequence only through reserve(), and leave through
// release().
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cache/block_pool.h"
#include "plan/arena_layout.h"

namespace braid {

// The blocks of one sequence, a list for each group. It cannot be copied, so a block has one owner.
class BlockTable {
 public:
  BlockTable() = default;
  BlockTable(const BlockTable&) = delete;
  BlockTable& operator=(const BlockTable&) = delete;

  std::int64_t block_count() const { return block_count_; }

 private:
  friend class BlockCache;

  std::vector<std::vector<BlockId>> groups_;
  std::int64_t block_count_ = 0;
};

class BlockCache {
 public:
  BlockCache(const ArenaLayout& layout, std::int64_t block_count);

  int group_count() const { return static_cast<int>(groups_.size()); }
  std::int64_t total_blocks() const { return pool_.total_blocks(); }
  std::int64_t free_blocks() const { return pool_.free_blocks(); }

  // The blocks that `table` lacks to hold so many tokens.
  std::int64_t missing_blocks(const BlockTable& table, std::int64_t tokens) const;
  // Grows `table` to hold so many tokens in every group, or changes nothing and returns false.
  [[nodiscard]] bool reserve(BlockTable& table, std::int64_t tokens);
  // Empties `table`: pages and fixed state go together.
  void release(BlockTable& table);

  // The blocks of one group that hold the first `tokens` tokens, which are reserved. Valid until `table` changes.
  std::span<const BlockId> blocks(const BlockTable& table, int group, std::int64_t tokens) const;

 private:
  std::vector<StateGroup> groups_;
  BlockPool pool_;
};

}  // namespace braid
