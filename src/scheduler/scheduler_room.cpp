// Who holds blocks: admission, growth and preemption.
#include <algorithm>
#include <iterator>

#include "scheduler/admission.h"
#include "scheduler/scheduler.h"

namespace braid {
namespace {

// Spare snapshots start so many tokens before the messages that are likely to be edited.
constexpr int kSpareMarginTokens = 4 * kReuseSlackTokens;

}  // namespace

Hit Scheduler::look_up(const Sequence& sequence) const {
  if (!cache_.keeps_prefixes()) return {};
  return cache_.prefixes().look_up(sequence.requester.salt, sequence.tokens, sequence.most_cached_tokens());
}

void Scheduler::enqueue(Sequence& sequence) {
  waiting_.add(sequence, cache_.keeps_prefixes() && sequence.most_cached_tokens() + 1 == sequence.token_count());
}

// Where a prompt was cut short or a sequence preempted, it is expected to go on.
void Scheduler::stop_running(Sequence& sequence, bool keeps_work) {
  const bool has_answered = sequence.token_count() > sequence.prompt_tokens && !sequence.was_preempted;
  if (keeps_work) {
    cache_.retire(sequence.table, sequence.requester, sequence.computed(),
                  has_answered ? sequence.reply_kind : MarkKind::kTip);
  } else {
    cache_.discard(sequence.table);
  }
  sequence.computed_tokens = 0;
  sequence.is_stalled = false;
  std::erase(running_, &sequence);
  waiting_.release_followers(sequence, true);
}

// It keeps its tokens and its place in the queue.
void Scheduler::preempt(Sequence& sequence) {
  sequence.was_preempted = true;
  stop_running(sequence, true);
  enqueue(sequence);
  ++preemptions_;
}

// A prompt that is due does not wait for a key or a salt that has far more running. If it still does not fit once that
// has yielded, it stays first in the queue, or those that made way would come straight back.
void Scheduler::admit_outnumbered() {
  const std::vector<Sequence*> firsts = waiting_.first_of_each_salt(rows_planned_);
  if (firsts.empty()) return;
  Shares shares(running_);
  int look_ups_left = kMostLookUps;
  for (Sequence* next : firsts) {
    if (shares.who_yields_to(*next) == nullptr) continue;
    if (look_ups_left-- == 0) return;
    Hit hit = look_up(*next);
    if (try_follow(*next, hit)) continue;
    while (!has_room_for(*next, hit, false) && shares.who_yields_to(*next) != nullptr) {
      preempt(*shares.who_yields_to(*next));
      shares = Shares(running_);
      hit = look_up(*next);
    }
    waiting_.put_first(*next);
    if (!try_admit(*next, hit, false)) return;
    shares = Shares(running_);
  }
}

// Gives each running sequence room for its newest token, oldest first: at the cost of entries, and then of the
// youngest sequence. Returns the fallback, if that still stands.
const PrefixNode* Scheduler::make_room() {
  const PrefixNode* fallback = fallback_of_youngest();
  for (std::size_t index = 0; index < running_.size();) {
    Sequence& sequence = *running_[index];
    if (const Room room = cache_.grow(sequence.table, sequence.token_count(), fallback); room != Room::kNone) {
      sequence.is_stalled = room == Room::kLater;
      ++index;
      continue;
    }
    preempt(*running_.back());
    fallback = nullptr;
  }
  return fallback;
}

// A sequence's "fallback" is the snapshot from which it would start again. If not all can finish, it is better to
// preempt the youngest than to evict that: it then reads only its answer again. Null if that is not at stake.
const PrefixNode* Scheduler::fallback_of_youngest() const {
  const bool needs_one = running_.size() > 1 && !cache_.has_disk() && cache_.prefixes().snapshot_blocks() > 0;
  return needs_one && will_run_out(cache_, running_) ? look_up(*running_.back()).node : nullptr;
}

// A one-off prompt that can wait for its turn does not take the room of conversations.
bool Scheduler::has_room_for(const Sequence& newcomer, const Hit& hit, bool can_wait) const {
  if (running_.empty()) return true;
  if (std::ssize(running_) >= kMaxRunningSequences) return false;
  const std::int64_t blocks = blocks_to_admit(cache_, running_, newcomer, hit);
  if (can_wait && is_one_off(newcomer, hit)) return fits_beside_protected(cache_, blocks);
  return blocks <= cache_.available_blocks();
}

bool Scheduler::start(Sequence& sequence, const Hit& hit) {
  const bool is_request = sequence.id != kIdleSequence;
  const Claim claim = !is_request ? Claim::kUnprotected : running_.empty() ? Claim::kAlone : Claim::kAny;
  if (cache_.start(sequence.table, sequence.requester, sequence.tokens, hit, claim) != Room::kMade) return false;
  cache_.prefixes().note_hit(sequence.requester, sequence.tokens, hit);
  sequence.computed_tokens = hit.tokens;
  sequence.stored_tokens = hit.stored.tokens;
  if (sequence.last_step == 0) sequence.report = hit.report;
  sequence.report.cached_tokens = std::min(sequence.report.cached_tokens, hit.report.cached_tokens);
  mark_from_hit(sequence, hit);
  return true;
}

// Adds the marks that depend on the cache: where the prompt parts from it, and spares in what is left to read.
void Scheduler::mark_from_hit(Sequence& sequence, const Hit& hit) {
  Requester& requester = sequence.requester;
  const int resumed = hit.report.cached_tokens;
  if (hit.matched_tokens > resumed + kReuseSlackTokens && hit.matched_tokens < sequence.prompt_tokens)
    add_fork(requester.marks, hit.matched_tokens);
  cache_.prefixes().add_spares(requester.marks, std::max(resumed, requester.editable_from - kSpareMarginTokens));
}

bool Scheduler::try_admit(Sequence& sequence, const Hit& hit, bool can_wait) {
  if (!has_room_for(sequence, hit, can_wait) || !start(sequence, hit)) return false;
  waiting_.remove(sequence);
  running_.insert(std::ranges::upper_bound(running_, sequence.arrival, {}, &Sequence::arrival), &sequence);
  return true;
}

// True if it now waits for a running sequence to compute what they share.
bool Scheduler::try_follow(Sequence& sequence, const Hit& hit) {
  return cache_.keeps_prefixes() && waiting_.try_follow(sequence, hit.report.cached_tokens, running_);
}

}  // namespace braid
