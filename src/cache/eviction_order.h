// Which entry goes next. Its worth is the work that it is expected to save for each block, and halves as it ages.
//
// Entries of conversations, and those that have been hit, are protected: others go first, so that a flood of one-off
// prompts cannot push them out. That holds while they are recent and leave a share of the arena to the rest.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "cache/prefix_tree.h"

namespace braid {

class EvictionOrder {
 public:
  // The least that an entry must be to stay when room is made.
  struct Standing {
    bool is_protected = false;
    double worth = 0;
  };

  EvictionOrder(PrefixTree& tree, std::int64_t total_blocks, int snapshot_blocks);

  std::int64_t size() const { return std::ssize(open_) + std::ssize(protected_); }
  std::uint64_t tick() const { return tick_; }
  void count_request() { ++tick_; }
  void set_time(double now_seconds);
  // Those that a request of no known worth should leave alone, if it can wait.
  std::int64_t protected_blocks() const;
  // Whether protected entries have more than their share, and so compete with the others.
  bool is_overfull() const { return tree_.protected_blocks() > most_protected_blocks_; }

  // Of a new snapshot that lies `saved_tokens` after the one before it.
  Standing standing_of(MarkKind kind, bool is_proven, int saved_tokens) const;
  // Queues a new entry, or an old one as if it were new.
  void use(PrefixNode& node, MarkKind kind, bool is_proven);
  // Of an entry that a conversation has left behind.
  void demote(PrefixNode& node, MarkKind kind);

  // The next to go, or null if all that could go stand above `limit`. `spared` comes last.
  PrefixNode* victim(const Standing* limit, const PrefixNode* spared);
  // Erases it. If it `bequeaths`, the entry before it now serves its uses, and is worth as much.
  void erase(PrefixNode& node, bool bequeaths);
  // The most valuable first.
  std::vector<PrefixNode*> entries() const;

 private:
  struct LeastWorthFirst {
    bool operator()(const PrefixNode* left, const PrefixNode* right) const;
  };
  struct OldestFirst {
    bool operator()(const PrefixNode* left, const PrefixNode* right) const;
  };
  using Queue = std::set<PrefixNode*, LeastWorthFirst>;

  double worth_of(const PrefixNode& node) const;
  void enqueue(PrefixNode& node, bool is_protected);
  void dequeue(PrefixNode& node);
  PrefixNode* least_of(Queue& queue, const PrefixNode* spared);

  PrefixTree& tree_;
  std::int64_t most_protected_blocks_;
  int snapshot_blocks_;
  Queue open_, protected_;
  std::set<PrefixNode*, OldestFirst> protected_by_age_;
  std::uint64_t tick_ = 0;
  std::uint64_t serials_ = 0;
  double now_seconds_ = 0;
};

}  // namespace braid
