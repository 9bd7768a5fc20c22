#include "cache/prefix_cache.h"

#include <algorithm>
#include <iterator>

#include "cache/prefix_hash.h"

namespace braid {
namespace {

constexpr std::size_t kRememberedVictims = 1 << 16;
// A larger branch is not one conversation's.
constexpr std::size_t kMostAbandonedNodes = 64;
// Hit so often, an entry is common ground and no longer one conversation's tip.
constexpr int kHitsOfShared = 2;

bool is_tip(MarkKind kind) { return kind == MarkKind::kTip || kind == MarkKind::kReply; }

int fixed_blocks_of(const ArenaLayout& layout) {
  int blocks = 0;
  for (const StateGroup& group : layout.groups) blocks += group.fixed_blocks;
  return blocks;
}

int saved_tokens(const PrefixNode& node) {
  const PrefixNode* const previous = node.previous_entry();
  return node.end - (previous == nullptr ? 0 : previous->end);
}

}  // namespace

PrefixCache::PrefixCache(const ArenaLayout& layout, BlockPool& pool, bool has_disk)
    : pool_(pool),
      groups_(layout.groups),
      snapshot_blocks_(fixed_blocks_of(layout)),
      has_disk_(has_disk),
      tree_(layout.groups, pool),
      order_(tree_, pool.total_blocks(), snapshot_blocks_),
      disk_(pool),
      evicted_(kRememberedVictims) {}

Hit PrefixCache::look_up(const std::string& salt, std::span<const TokenId> tokens, int most_tokens) const {
  const PrefixTree::Match match = tree_.match(salt, tokens);
  Hit hit{.tokens = std::min(match.tokens, most_tokens), .node = match.node, .matched_tokens = match.tokens};
  const auto serves = [&](const PrefixNode& node) {
    return snapshot_blocks_ == 0 ? node.begin() < hit.tokens : node.entry && node.end <= hit.tokens;
  };
  while (hit.node != nullptr && (hit.node->parent == nullptr || !serves(*hit.node))) hit.node = hit.node->parent;
  hit.tokens = hit.node == nullptr ? 0 : std::min(hit.tokens, hit.node->end);
  if (hit.node != nullptr) hit.blocks = tree_.blocks_at(*hit.node, hit.tokens);

  const PrefixNode* const known = hit.node == nullptr || hit.node->end == hit.tokens ? hit.node : hit.node->parent;
  std::uint64_t hash = known == nullptr ? start_hash(salt) : known->hash;
  int evicted_tokens = 0;
  for (int count = (known == nullptr ? 0 : known->end) + 1; count <= most_tokens; ++count) {
    hash = extend_hash(hash, tokens[count - 1]);
    if (evicted_[hash % kRememberedVictims] == hash) evicted_tokens = count;
    if (count - hit.tokens >= kMinSnapshotGap && disk_.has(hash)) hit.stored = {hash, count};
  }
  explain(hit, tokens, evicted_tokens);
  if (most_tokens + 1 < std::ssize(tokens) && hit.matched_tokens > most_tokens + kReuseSlackTokens)
    hit.report = {hit.report.cached_tokens, MissReason::kScoring, hit.matched_tokens};
  return hit;
}

void PrefixCache::explain(Hit& hit, std::span<const TokenId> tokens, int evicted_tokens) const {
  const int cached = std::max(hit.tokens, hit.stored.tokens), enough = cached + kReuseSlackTokens;
  const bool extends = hit.stored.tokens > 0 || (hit.node != nullptr && hit.node->end == hit.matched_tokens &&
                                                 (hit.node->children.empty() || snapshot_blocks_ > 0) &&
                                                 hit.node->entry && is_tip(hit.node->entry->kind));
  if (evicted_tokens > enough) {
    hit.report = {cached, MissReason::kEvicted, evicted_tokens};
  } else if (hit.matched_tokens > enough) {
    hit.report = {cached, MissReason::kNoSnapshot, hit.matched_tokens};
  } else if (cached > 0 && (extends || std::ssize(tokens) <= enough)) {
    hit.report = {cached};
  } else {
    hit.report = {cached, cached < kMinSnapshotGap ? MissReason::kNew : MissReason::kDiverged, hit.matched_tokens};
  }
}

void PrefixCache::note_hit(Tenant& tenant, std::span<const TokenId> tokens, const Hit& hit, bool replaces_tips) {
  const int token_count = static_cast<int>(tokens.size());
  if (hit.report.reason == MissReason::kEvicted) tenant.missed_tokens = hit.report.position;
  if (replaces_tips && tenant.is_conversation) note_fork(tenant, tokens);
  if (hit.stored.tokens > 0 && token_count > hit.stored.tokens + kReuseSlackTokens) tenant.is_conversation = true;
  for (PrefixNode* node = tree_.match(tenant.salt, tokens.first(hit.tokens)).node; node != nullptr;
       node = node->parent) {
    if (!node->entry || node->end > hit.tokens) continue;
    Entry& entry = *node->entry;
    // What was made after it arrived, it may have waited for, or left behind when it was preempted.
    const bool is_reused = node->end == hit.tokens && entry.made_tick < tenant.arrival_tick && replaces_tips;
    const bool goes_on = token_count > node->end + kReuseSlackTokens;
    if (is_reused && goes_on && is_tip(entry.kind)) tenant.is_conversation = true;
    const bool is_shared = entry.kind == MarkKind::kShared || (is_reused && goes_on && ++entry.hits >= kHitsOfShared);

    const auto mark = std::ranges::lower_bound(tenant.marks, node->end, {}, &Mark::position);
    const bool is_marked = mark != tenant.marks.end() && mark->position < node->end + kMinSnapshotGap;
    if (is_shared) {
      if (is_marked || is_reused) order_.use(*node, MarkKind::kShared, is_reused);
    } else if (is_marked) {
      const MarkKind kind = replaces_tips ? mark->kind : std::max(mark->kind, entry.kind);
      order_.use(*node, kind, is_reused || tenant.proves(*mark));
    } else if (replaces_tips && is_tip(entry.kind)) {
      order_.demote(*node, MarkKind::kSpare);
    }
  }
}

void PrefixCache::note_fork(Tenant& tenant, std::span<const TokenId> tokens) {
  const auto [node, matched] = tree_.match(tenant.salt, tokens);
  if (matched <= tenant.preamble_tokens + kReuseSlackTokens || matched + kMinSnapshotGap >= std::ssize(tokens)) return;
  const bool is_inside = matched < node->end;
  if (!is_inside && node->children.empty()) return;
  const PrefixNode& fork = is_inside ? *node->parent : *node;
  const bool is_at_fork = matched - fork.end < kReuseSlackTokens;
  const bool is_at_tip = is_at_fork && fork.entry && is_tip(fork.entry->kind);
  if (is_at_fork && fork.children.size() > 1) {
    // Others have parted here before. If only its question is its own, its history is a set of examples.
    if (!is_at_tip && matched >= tenant.question_from) tenant.is_conversation = false;
    return;
  }
  abandon(is_inside ? *node : *node->children.begin()->second);
  // A client that has rewritten its tail is likely to do so again.
  const auto later = std::ranges::upper_bound(tenant.marks, tenant.editable_from, {}, &Mark::position);
  if (!is_at_tip && later != tenant.marks.begin())
    std::prev(later)->kind = std::max(std::prev(later)->kind, MarkKind::kReply);
}

// A conversation that leaves its own path, as after an edit or a tool loop, seldom comes back to it.
void PrefixCache::abandon(PrefixNode& top) {
  std::vector<PrefixNode*> branch{&top};
  for (std::size_t index = 0; index < branch.size(); ++index) {
    if (branch.size() + branch[index]->children.size() > kMostAbandonedNodes) return;
    for (const auto& [token, child] : branch[index]->children) branch.push_back(child.get());
  }
  for (PrefixNode* node : branch) {
    if (node->entry) order_.demote(*node, MarkKind::kMessage);
  }
}

void PrefixCache::add(const Tenant& tenant, std::span<const TokenId> tokens, const BlockLists& blocks, MarkKind kind) {
  PrefixNode& node = tree_.insert(tenant.salt, tokens, blocks);
  order_.use(node, std::max(kind, node.entry->kind), tenant.proves({node.end, kind}));
}

bool PrefixCache::evict_for(std::int64_t blocks, const EvictionOrder::Standing* limit, const PrefixNode* spared) {
  while (true) {
    const std::int64_t wanted = blocks - pool_.free_blocks() - pool_.blocks_of(Holder::kDisk);
    if (wanted <= 0) return true;
    PrefixNode* const victim = order_.victim(limit, spared);
    if (victim == nullptr) return false;
    if (victim == spared) spared = nullptr;
    evict(*victim, wanted);
  }
}

void PrefixCache::for_each_write(const std::function<void(Transfer)>& visit) const {
  for (const PrefixNode* node : order_.entries()) {
    if (node->entry->kind > MarkKind::kSpare) visit(write_of(*node));
  }
}

Transfer PrefixCache::write_of(const PrefixNode& node) const {
  return {.key = {node.hash, node.end},
          .salt = *node.salt,
          .tokens = PrefixTree::tokens_of(node),
          .blocks = tree_.blocks_at(node, node.end)};
}

void PrefixCache::evict(PrefixNode& node, std::int64_t wanted_blocks) {
  evicted_[node.hash % kRememberedVictims] = node.hash;
  const bool is_stored = has_disk_ && is_essential(node.entry->kind) &&
                         (saved_tokens(node) >= kReuseSlackTokens || node.previous_entry() == nullptr);
  if (is_stored) disk_.start(write_of(node));
  // Where any token can be resumed from, a leaf gives up only as much of its end as is wanted.
  if (snapshot_blocks_ == 0 && !is_stored) {
    const std::int64_t end = (groups_.front().blocks_for(node.end) - wanted_blocks) * groups_.front().tokens_per_page;
    if (end > node.begin()) return tree_.shorten(node, static_cast<int>(end));
  }
  order_.erase(node, !is_stored);
  ++evictions_;
}

}  // namespace braid
