#include "cache/requester.h"

#include <algorithm>
#include <iterator>

namespace braid {
namespace {

// A larger branch is not one conversation's.
constexpr std::size_t kMostAbandonedNodes = 1024;
// Hit so often, an entry is common ground and no longer one conversation's tip.
constexpr int kHitsOfShared = 2;

}  // namespace

Trust Requester::trust_at(const Mark& mark) const {
  if (mark.position == missed_tokens && !is_idle_read) return Trust::kProven;
  return mark.kind == MarkKind::kShared ? Trust::kNone : trust;
}

void Visit::judge(int resumed, int remembered) const {
  const PrefixNode* const start = tree.match(requester.salt, tokens.first(resumed)).node;
  const bool extends_tip = start != nullptr && start->end == resumed && start->entry && is_tip(start->entry->kind) &&
                           is_earlier(*start->entry) && goes_on_from(resumed);
  const int own_from = requester.preamble_tokens + kMinSnapshotGap;
  const auto [node, matched] = tree.match(requester.salt, tokens);
  const bool has_returned = requester.trust == Trust::kClaimed && matched > own_from + kReuseSlackTokens;
  if (extends_tip || has_returned || (remembered > own_from && goes_on_from(remembered)))
    requester.trust = Trust::kProven;
  if (has_returned && matched + kMinSnapshotGap < std::ssize(tokens) &&
      (matched < node->end || !node->children.empty()))
    leave_path(*node, matched);
}

void Visit::pass_entries(int resumed) const {
  for (PrefixNode* node = tree.match(requester.salt, tokens.first(resumed)).node; node != nullptr;
       node = node->parent) {
    if (!node->entry || node->end > resumed) continue;
    Entry& entry = *node->entry;
    const bool is_hit = node->end == resumed && is_earlier(entry) && !requester.is_idle_read;
    const Trust earned = is_hit ? Trust::kProven : Trust::kNone;
    const auto mark = std::ranges::lower_bound(requester.marks, node->end, {}, &Mark::position);
    const bool is_marked = mark != requester.marks.end() && mark->position < node->end + kMinSnapshotGap;
    if (entry.kind == MarkKind::kShared || (is_hit && goes_on_from(resumed) && ++entry.hits >= kHitsOfShared)) {
      if (is_marked || is_hit) order.use(*node, MarkKind::kShared, earned);
    } else if (is_marked) {
      const MarkKind kind = requester.is_idle_read ? std::max(mark->kind, entry.kind) : mark->kind;
      order.use(*node, kind, std::max(earned, requester.trust_at(*mark)));
    } else if (!requester.is_idle_read && is_tip(entry.kind)) {
      order.demote(*node, MarkKind::kSpare);
    }
  }
}

// `node` holds the last token that matches, and the cache goes on differently.
void Visit::leave_path(PrefixNode& node, int matched) const {
  const bool is_inside = matched < node.end;
  const PrefixNode& fork = is_inside ? *node.parent : node;
  const bool is_at_fork = matched - fork.end < kReuseSlackTokens;
  const bool is_at_tip = is_at_fork && fork.entry && is_tip(fork.entry->kind);
  if (is_at_fork && fork.children.size() > 1) {
    // Others have parted here before. If only its question is its own, its history is a set of examples.
    if (!is_at_tip && matched >= requester.question_from) requester.trust = Trust::kNone;
    return;
  }
  abandon(is_inside ? node : *node.children.begin()->second);
  // A client that has rewritten its tail is likely to do so again.
  const auto later = std::ranges::upper_bound(requester.marks, requester.editable_from, {}, &Mark::position);
  if (!is_at_tip && later != requester.marks.begin())
    std::prev(later)->kind = std::max(std::prev(later)->kind, MarkKind::kReply);
}

// A conversation that leaves its own path, as after an edit or a tool loop, seldom comes back to it.
void Visit::abandon(PrefixNode& top) const {
  std::vector<PrefixNode*> branch{&top};
  for (std::size_t index = 0; index < branch.size(); ++index) {
    if (branch.size() + branch[index]->children.size() > kMostAbandonedNodes) return;
    for (const auto& [token, child] : branch[index]->children) branch.push_back(child.get());
  }
  for (PrefixNode* node : branch) {
    if (node->entry) order.demote(*node, MarkKind::kMessage);
  }
}

// What was made after it arrived, it may have waited for, or left behind when it was preempted.
bool Visit::is_earlier(const Entry& entry) const { return entry.made_tick < requester.arrival_tick; }

bool Visit::goes_on_from(int position) const { return std::ssize(tokens) > position + kReuseSlackTokens; }

}  // namespace braid
