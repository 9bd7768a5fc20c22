#include "cache/state_cache.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "base/error.h"

namespace braid {
namespace {

constexpr int kFreeAheadDivisor = 16;
constexpr EvictionOrder::Standing kAnyOther{Trust::kProven, std::numeric_limits<double>::max()};
constexpr EvictionOrder::Standing kAnyOpen{.worth = std::numeric_limits<double>::max()};

void append_list(StepPlan& plan, std::span<const BlockId> blocks) {
  plan.lists.push_back({static_cast<int>(plan.blocks.size()), static_cast<int>(blocks.size())});
  plan.blocks.insert(plan.blocks.end(), blocks.begin(), blocks.end());
}

}  // namespace

StateCache::StateCache(const ArenaLayout& layout, std::int64_t block_count, CacheOptions options)
    : groups_(layout.groups),
      options_(std::move(options)),
      pool_(block_count),
      prefixes_(layout, pool_, options_.has_disk) {}

CacheStats StateCache::stats() const {
  const std::int64_t entries = prefixes_.order().size(), cached = pool_.blocks_of(Holder::kEntry);
  const std::int64_t snapshots = std::min(cached, entries * prefixes_.snapshot_blocks());
  return {.total_blocks = pool_.total_blocks(),
          .free_blocks = pool_.free_blocks(),
          .live_blocks = pool_.blocks_of(Holder::kSequence),
          .page_blocks = cached - snapshots,
          .snapshot_blocks = snapshots,
          .leaving_blocks = pool_.blocks_of(Holder::kDisk),
          .entries = entries,
          .evictions = prefixes_.evictions()};
}

std::int64_t StateCache::blocks_to_start(const Hit& hit, std::int64_t tokens) const {
  std::int64_t blocks = blocks_for(tokens);
  for (int group = 0; group < std::ssize(hit.blocks); ++group) {
    blocks += std::ranges::count_if(hit.blocks[group], [&](BlockId block) { return !pool_.is_live(block); }) -
              whole_pages(group, hit.tokens);
  }
  return blocks;
}

std::int64_t StateCache::blocks_to_grow(const BlockTable& table, std::int64_t tokens) const {
  return std::max<std::int64_t>(blocks_for(tokens) - table.block_count_, 0);
}

// Whole pages are shared. The last page and the snapshot are copied, unless the disk has something longer.
Room StateCache::start(BlockTable& table, const Requester& requester, std::span<const TokenId> tokens, const Hit& hit,
                       Claim claim) {
  const int token_count = static_cast<int>(tokens.size());
  BlockLists held = hit.blocks;
  held.resize(groups_.size());
  std::int64_t needed = blocks_for(token_count);
  for (int group = 0; group < std::ssize(groups_); ++group) {
    needed -= whole_pages(group, hit.tokens);
    if (hit.stored.tokens > 0) held[group].resize(whole_pages(group, hit.tokens));
  }
  pool_.hold(held, Holder::kSequence);
  table.last_entry_ = table.last_essential_ = hit.tokens;
  if (claim == Claim::kAlone && needed > available_blocks()) return take_over(table, held, token_count);
  if (const Room room = make_room(needed, claim == Claim::kUnprotected ? &kAnyOpen : nullptr, hit.node);
      room != Room::kMade) {
    pool_.release(held, Holder::kSequence);
    return room;
  }

  table.lists_ = held;
  for (int group = 0; group < std::ssize(groups_); ++group) {
    for (std::int64_t index = whole_pages(group, hit.tokens); index < std::ssize(held[group]); ++index) {
      table.lists_[group][index] = pool_.take(Holder::kSequence);
      table.copies_.push_back({held[group][index], table.lists_[group][index]});
    }
  }
  fill(table, token_count);
  if (hit.stored.tokens == 0) return Room::kMade;

  Transfer read{.direction = Transfer::Direction::kRead,
                .key = hit.stored,
                .salt = requester.salt,
                .tokens = {tokens.begin(), tokens.begin() + hit.stored.tokens},
                .blocks = table.lists_,
                .present_tokens = hit.tokens};
  for (int group = 0; group < std::ssize(groups_); ++group)
    read.blocks[group].resize(groups_[group].blocks_for(hit.stored.tokens));
  table.loading_ = prefixes_.disk().start(std::move(read));
  return Room::kMade;
}

// The arena cannot hold a copy beside the entry, so every entry goes, and the sequence writes to the blocks themselves.
Room StateCache::take_over(BlockTable& table, const BlockLists& held, int tokens) {
  prefixes_.evict_for(pool_.total_blocks(), nullptr, nullptr);
  if (prefixes_.disk().is_busy()) {
    pool_.release(held, Holder::kSequence);
    return Room::kLater;
  }
  table.lists_ = held;
  table.last_entry_ = table.last_essential_ = 0;
  fill(table, tokens);
  return Room::kMade;
}

Room StateCache::grow(BlockTable& table, std::int64_t tokens, const PrefixNode* kept) {
  const std::int64_t needed = blocks_to_grow(table, tokens);
  if (needed == 0) return Room::kMade;
  const Room room = make_room(needed, kept == nullptr ? nullptr : &kAnyOther, kept);
  if (room == Room::kMade) fill(table, tokens);
  return room;
}

Room StateCache::reserve_snapshots(BlockTable& table, const Requester& requester, int begin, int end) {
  int last = table.last_entry_;
  for (auto mark = std::ranges::lower_bound(requester.marks, begin, {}, &Mark::position);
       mark != requester.marks.end() && mark->position <= end; ++mark) {
    if (mark->position - last < kMinSnapshotGap) continue;
    const EvictionOrder::Standing standing = prefixes_.order().standing_of(
        mark->kind, requester.trust_at(*mark), mark->position - (is_essential(mark->kind) ? 0 : last));
    const Room room = make_room(prefixes_.snapshot_blocks(), &standing, nullptr);
    if (room == Room::kLater && is_essential(mark->kind)) {
      for (const auto& snapshot : std::exchange(table.snapshots_, {}))
        pool_.release(snapshot.blocks, Holder::kSequence);
      return room;
    }
    if (room != Room::kMade) continue;
    BlockLists blocks(groups_.size());
    for (int group = 0; group < std::ssize(groups_); ++group) {
      while (std::ssize(blocks[group]) < groups_[group].fixed_blocks)
        blocks[group].push_back(pool_.take(Holder::kSequence));
    }
    table.snapshots_.push_back({*mark, std::move(blocks)});
    last = mark->position;
  }
  return Room::kMade;
}

void StateCache::describe(const BlockTable& table, StepPlan& plan) const {
  Span& span = plan.spans.back();
  span.first_list = static_cast<int>(plan.lists.size());
  for (int group = 0; group < std::ssize(groups_); ++group) {
    const std::int64_t count = groups_[group].blocks_for(span.cache_index + span.token_count);
    BRAID_CHECK(count <= std::ssize(table.lists_[group]));
    append_list(plan, std::span(table.lists_[group]).first(count));
  }
  plan.copies.insert(plan.copies.end(), table.copies_.begin(), table.copies_.end());
  span.first_snapshot = static_cast<int>(plan.snapshots.size());
  span.snapshot_count = static_cast<int>(table.snapshots_.size());
  for (const BlockTable::Snapshot& snapshot : table.snapshots_) {
    plan.snapshots.push_back({snapshot.mark.position - span.cache_index, static_cast<int>(plan.lists.size())});
    for (const std::vector<BlockId>& list : snapshot.blocks) append_list(plan, list);
  }
}

void StateCache::commit(BlockTable& table, const Requester& requester, std::span<const TokenId> tokens) {
  for (const BlockTable::Snapshot& snapshot : table.snapshots_) {
    BlockLists blocks = snapshot.blocks;
    for (int group = 0; group < std::ssize(groups_); ++group) {
      if (groups_[group].retention != Retention::kFixed) blocks[group] = table.lists_[group];
    }
    prefixes_.add(requester, tokens.first(snapshot.mark.position), blocks, snapshot.mark.kind);
    table.last_entry_ = snapshot.mark.position;
    if (is_essential(snapshot.mark.kind)) table.last_essential_ = table.last_entry_;
  }
  release_step(table);
}

void StateCache::retire(BlockTable& table, const Requester& requester, std::span<const TokenId> tokens, MarkKind kind) {
  const bool is_whole = !table.is_empty() && table.copies_.empty() && !table.loading_;
  if (keeps_prefixes() && is_whole && std::ssize(tokens) - table.last_essential_ >= kMinSnapshotGap)
    prefixes_.add(requester, tokens, table.lists_, kind);
  discard(table);
}

void StateCache::discard(BlockTable& table) {
  release_step(table);
  pool_.release(std::exchange(table.lists_, {}), Holder::kSequence);
  table.block_count_ = 0;
  table.loading_.reset();
}

void StateCache::evict_ahead() {
  // Nothing protected goes for the sake of a need that may never come.
  if (options_.has_disk) prefixes_.evict_for(pool_.total_blocks() / kFreeAheadDivisor, &kAnyOpen, nullptr);
}

std::int64_t StateCache::blocks_for(std::int64_t tokens) const {
  std::int64_t blocks = 0;
  for (const StateGroup& group : groups_) blocks += group.blocks_for(tokens);
  return blocks;
}

std::int64_t StateCache::whole_pages(int group, int tokens) const {
  return groups_[group].retention == Retention::kFixed ? 0 : tokens / groups_[group].tokens_per_page;
}

Room StateCache::make_room(std::int64_t blocks, const EvictionOrder::Standing* limit, const PrefixNode* spared) {
  if (blocks > available_blocks() || (options_.refuses_blocks && options_.refuses_blocks())) return Room::kNone;
  if (!prefixes_.evict_for(blocks, limit, spared)) return Room::kNone;
  return blocks <= pool_.free_blocks() ? Room::kMade : Room::kLater;
}

void StateCache::fill(BlockTable& table, std::int64_t tokens) {
  for (int group = 0; group < std::ssize(groups_); ++group) {
    std::vector<BlockId>& list = table.lists_[group];
    while (std::ssize(list) < groups_[group].blocks_for(tokens)) list.push_back(pool_.take(Holder::kSequence));
  }
  table.block_count_ = blocks_for(tokens);
}

void StateCache::release_step(BlockTable& table) {
  for (const BlockCopy& copy : table.copies_) pool_.release(copy.from, Holder::kSequence);
  for (const BlockTable::Snapshot& snapshot : table.snapshots_) pool_.release(snapshot.blocks, Holder::kSequence);
  table.copies_.clear();
  table.snapshots_.clear();
}

}  // namespace braid
