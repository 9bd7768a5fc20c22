#include "scheduler/waiting_room.h"

#include <compare>
#include <iterator>
#include <utility>

namespace braid {
namespace {

std::strong_ordering compare(const std::string& left_salt, std::span<const TokenId> left, const std::string& right_salt,
                             std::span<const TokenId> right) {
  if (left_salt != right_salt) return left_salt <=> right_salt;
  const std::size_t same = common_prefix(left, right);
  return same < std::min(left.size(), right.size()) ? left[same] <=> right[same] : left.size() <=> right.size();
}

std::span<const TokenId> start_of(const Sequence& sequence, std::size_t most) {
  return sequence.prompt().first(std::min(most, sequence.prompt().size()));
}

int shared_tokens(const Sequence& waiting, const Sequence& reader) {
  if (waiting.requester.salt != reader.requester.salt) return 0;
  return common_prefix(waiting.prompt(), reader.prompt());
}

}  // namespace

bool WaitingRoom::ByPrompt::operator()(const Sequence* left, const Sequence* right) const {
  const std::strong_ordering order =
      compare(left->requester.salt, left->prompt(), right->requester.salt, right->prompt());
  return order == 0 ? left->arrival < right->arrival : order < 0;
}

bool WaitingRoom::ByPrompt::operator()(const Sequence* left, const Prefix& right) const {
  return compare(left->requester.salt, start_of(*left, right.tokens.size()), right.salt, right.tokens) < 0;
}

bool WaitingRoom::ByPrompt::operator()(const Prefix& left, const Sequence* right) const {
  return compare(left.salt, left.tokens, right->requester.salt, start_of(*right, left.tokens.size())) < 0;
}

void WaitingRoom::add(Sequence& sequence, bool shares) {
  by_due_.insert(&sequence);
  if (shares) by_prompt_.insert(&sequence);
}

bool WaitingRoom::remove(Sequence& sequence) {
  if (sequence.leader != nullptr) {
    std::erase(std::exchange(sequence.leader, nullptr)->followers, &sequence);
    --followers_;
  } else if (by_due_.erase(&sequence) == 0) {
    return false;
  }
  by_prompt_.erase(&sequence);
  return true;
}

// Those that share a prefix stand together, and their two neighbours share the most of all the rest.
void WaitingRoom::mark_forks(Sequence& reader, int count) const {
  // A token early, since a prompt that ends there must still compute its last token.
  const auto fork_at = [&](int shared) {
    if (shared - reader.report.cached_tokens > kReuseSlackTokens) add_fork(reader.requester.marks, shared - 1);
  };
  int depth = std::min(reader.computed_tokens + count + 2, reader.prompt_tokens);
  while (depth > reader.computed_tokens && !by_prompt_.empty()) {
    const Prefix prefix{reader.requester.salt, reader.prompt().first(depth)};
    const auto first = by_prompt_.lower_bound(prefix), last = by_prompt_.upper_bound(prefix);
    if (depth == reader.prompt_tokens && first != last) fork_at(depth);
    depth = std::max(first == by_prompt_.begin() ? 0 : shared_tokens(**std::prev(first), reader),
                     last == by_prompt_.end() ? 0 : shared_tokens(**last, reader));
    if (depth > reader.computed_tokens) fork_at(depth);
  }
}

bool WaitingRoom::try_follow(Sequence& sequence, int cached_tokens, std::span<Sequence* const> running) {
  int most = cached_tokens + kReuseSlackTokens;
  for (Sequence* other : running) {
    if (other->computed_tokens >= other->prompt_tokens || other->prompt_tokens <= most) continue;
    const int shared = std::min(shared_tokens(sequence, *other), sequence.most_cached_tokens());
    if (shared > most && shared > other->computed_tokens) {
      most = shared;
      sequence.leader = other;
    }
  }
  if (sequence.leader == nullptr) return false;
  sequence.awaited_tokens = most;
  sequence.leader->followers.push_back(&sequence);
  by_due_.erase(&sequence);
  ++followers_;
  return true;
}

void WaitingRoom::release_followers(Sequence& leader, bool leaves) {
  followers_ -= static_cast<std::int64_t>(std::erase_if(leader.followers, [&](Sequence* follower) {
    if (!leaves && follower->awaited_tokens > leader.computed_tokens) return false;
    follower->leader = nullptr;
    by_due_.insert(follower);
    return true;
  }));
}

}  // namespace braid
