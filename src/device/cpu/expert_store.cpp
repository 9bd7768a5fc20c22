#include "device/cpu/expert_store.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/byte_progress.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"

namespace braid::cpu {
namespace {

constexpr int kLeastSlots = 4;
// So many of a shelf's halves may be on their way at once, which is also all that a sweep displaces.
constexpr int kLeastFetched = 2, kMostFetched = 32, kSlotsPerFetched = 8;
// Demands are halved whenever the average half has had so many votes.
constexpr double kHalvingVotes = 16;
// Of the file cache, which holds what is announced until it is read.
constexpr std::uint64_t kMostAnnouncedBytes = 256 * kMiB;

// A disk needs several reads at a time for its full speed.
int reader_count(int threads) { return std::clamp(threads, 8, 64); }

std::map<std::uint64_t, std::vector<int>> halves_by_size(const WeightList& experts) {
  lay_out(experts, nullptr);
  std::map<std::uint64_t, std::vector<int>> halves;
  for (int half = 0; half < std::ssize(experts.matrices); ++half) {
    const Matrix& matrix = *experts.matrices[half].front();
    halves[matrix.stride_bytes * panels_of(matrix)].push_back(half);
  }
  return halves;
}

std::uint64_t least_slots(const std::vector<int>& halves) {
  return std::min<std::uint64_t>(halves.size(), kLeastSlots);
}

}  // namespace

std::uint64_t ExpertStore::least_bytes(const WeightList& experts) {
  std::uint64_t bytes = 0;
  for (const auto& [size, halves] : halves_by_size(experts)) bytes += size * least_slots(halves);
  return bytes;
}

ExpertStore::ExpertStore(const Packing& packing, const WeightCache* cache, std::uint64_t memory_bytes)
    : source_(packing, cache), halves_(source_.size()), readers_(reader_count(packing.threads)) {
  build_shelves(packing.weights, memory_bytes);
  for (int half = 0; half < source_.size(); ++half) {
    const std::span<const StoredEntry::Part> parts = source_[half].parts();
    for (std::size_t part = 0; part < parts.size(); ++part)
      packing.weights.matrices[half][part]->data =
          address_of(&places_.emplace_back(Place{this, half, parts[part].offset}));
  }
  fill(reader_count(packing.threads));
}

// Beyond its least, each shelf has room for the same share of its halves.
void ExpertStore::build_shelves(const WeightList& experts, std::uint64_t memory_bytes) {
  const std::uint64_t least = least_bytes(experts), all = lay_out(experts, nullptr);
  const std::uint64_t spare = std::clamp(memory_bytes, least, all) - least;
  memory_ = Mapping(least + spare, "the experts");
  std::byte* next = memory_.data();
  for (const auto& [size, halves] : halves_by_size(experts)) {
    const std::uint64_t count = halves.size(), others = count - least_slots(halves);
    const std::uint64_t slots = least_slots(halves) + (others == 0 ? 0 : others * spare / (all - least));
    Shelf& shelf = shelves_[size] = {size, next};
    next += slots * size;
    for (const int half : halves) halves_[half].shelf = &shelf;
    for (std::uint64_t slot = 0; slot < slots; ++slot) {
      shelf.halves.push_back(halves[slot * count / slots]);
      halves_[shelf.halves.back()].slot = static_cast<int>(slot);
    }
  }
}

void ExpertStore::fill(int threads) {
  constexpr std::uint64_t kBatchBytes = 256 * kMiB;
  ByteProgress progress("Reading experts", 0, memory_.size_bytes(),
                        is_logged(LogLevel::kInfo) && memory_.size_bytes() > kBatchBytes);
  ThreadPool pool(threads);
  std::vector<std::pair<int, int>> runs;
  std::uint64_t bytes = 0;
  for (int half = 0; half < source_.size();) {
    runs.clear();
    for (const std::uint64_t end = bytes + kBatchBytes; half < source_.size() && bytes < end; ++half) {
      if (halves_[half].slot < 0) continue;
      for (int run = 0; run < source_[half].runs(); ++run) runs.emplace_back(half, run);
      bytes += source_[half].size_bytes();
    }
    pool.for_each(static_cast<int>(runs.size()), [&](int task, int /*thread*/) {
      check_interrupt();
      source_.read(runs[task].first, runs[task].second, bytes_of(halves_[runs[task].first]));
    });
    progress.update(bytes);
  }
}

void ExpertStore::want(const Matrix& matrix, float share) {
  wanted_.push_back({place_of(matrix).half});
  Half& half = halves_[wanted_.back().half];
  half.demand += share;
  half.was_used = true;
  ++uses_;
  votes_ += share;
  if (votes_ < kHalvingVotes * source_.size()) return;
  votes_ = 0;
  for (Half& other : halves_) other.demand /= 2;
}

std::span<const int> ExpertStore::take(int end) {
  for (const int number : given_) release(halves_[wanted_[number].half]);
  given_.clear();
  hold_wanted(end);
  if (std::ranges::all_of(std::span(wanted_).first(end), &Wanted::is_given)) return {};
  std::unique_lock lock(mutex_);
  has_read_.wait(lock, [&] {
    for (int number = 0; !failure_ && number < end; ++number) {
      const Half& half = halves_[wanted_[number].half];
      if (half.is_held && half.unread_runs == 0) given_.push_back(number);
    }
    return failure_ || !given_.empty();
  });
  if (failure_) std::rethrow_exception(failure_);
  for (const int number : given_) wanted_[number].is_given = true;
  return given_;
}

// First those that are there, so that no other displaces them. Those past `end` leave a slot of each shelf to the rest.
void ExpertStore::hold_wanted(int end) {
  for (auto& [size, shelf] : shelves_) shelf.is_waiting = false;
  std::vector<int> waiting;
  bool has_work = false;
  for (const bool fetches : {false, true}) {
    for (int number = 0; number < std::ssize(wanted_); ++number) {
      Half& half = halves_[wanted_[number].half];
      if (!wanted_[number].is_given && !half.is_held && (half.slot < 0) == fetches) {
        Shelf& shelf = *half.shelf;
        const bool has_room = shelf.held < std::ssize(shelf.halves) - (number < end ? 0 : 1);
        const int slot = !has_room ? -1 : fetches ? choose_slot(shelf, has_work || number >= end) : half.slot;
        if (slot >= 0) hold(wanted_[number].half, slot);
        if (half.slot < 0 && !has_announced_ && fetches) waiting.push_back(wanted_[number].half);
      }
      has_work |= half.is_held && number < end;
    }
  }
  has_announced_ = true;
  announce(waiting);
}

// That of the half that is least in demand. None if that has yet to be multiplied, or if enough are on their way.
int ExpertStore::choose_slot(Shelf& shelf, bool may_wait) const {
  const auto slots = static_cast<int>(shelf.halves.size());
  if (shelf.is_waiting || shelf.fetched >= std::clamp(slots / kSlotsPerFetched, kLeastFetched, kMostFetched)) return -1;
  const auto worth = [&](int number) {
    if (number < 0) return std::pair(-1.0F, false);
    const Half& half = halves_[number];
    const bool is_out = half.is_fetched || (half.is_held && !may_wait);
    return std::pair(is_out ? std::numeric_limits<float>::infinity() : half.demand, half.is_held);
  };
  const auto least = std::ranges::min_element(shelf.halves, {}, worth);
  shelf.is_waiting = worth(*least).second;
  return shelf.is_waiting ? -1 : static_cast<int>(least - shelf.halves.begin());
}

void ExpertStore::hold(int number, int slot) {
  Half& half = halves_[number];
  Shelf& shelf = *half.shelf;
  half.is_held = true;
  ++shelf.held;
  if (half.slot == slot) return;
  if (const int displaced = std::exchange(shelf.halves[slot], number); displaced >= 0) halves_[displaced].slot = -1;
  half.slot = slot;
  half.is_fetched = true;
  ++shelf.fetched;
  ++misses_;

  const std::scoped_lock lock(mutex_);
  half.is_spoilt = true;  // if it cannot post them all
  for (int run = 0; run < source_[number].runs(); ++run, ++half.unread_runs)
    readers_.post([this, number, run, into = bytes_of(half)] { read(number, run, into); });
  half.is_spoilt = false;
}

void ExpertStore::read(int number, int run, std::byte* into) {
  std::exception_ptr failure;
  try {
    source_.read(number, run, into);
  } catch (...) {
    failure = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  Half& half = halves_[number];
  if (failure) {
    failure_ = failure;
    half.is_spoilt = true;
  }
  if (--half.unread_runs == 0) has_read_.notify_one();
}

Address ExpertStore::address(const Matrix& matrix) const {
  const Place& place = place_of(matrix);
  BRAID_CHECK(halves_[place.half].is_held);
  return address_of(bytes_of(halves_[place.half]) + place.offset);
}

void ExpertStore::release(Half& half) {
  half.is_held = false;
  --half.shelf->held;
  if (std::exchange(half.is_fetched, false)) --half.shelf->fetched;
}

void ExpertStore::finish() {
  std::unique_lock lock(mutex_);
  for (const Wanted& wanted : wanted_) {
    Half& half = halves_[wanted.half];
    has_read_.wait(lock, [&] { return half.unread_runs == 0; });
    if (half.is_held) release(half);
    if (std::exchange(half.is_spoilt, false)) half.shelf->halves[std::exchange(half.slot, -1)] = -1;
  }
  wanted_.clear();
  given_.clear();
  has_announced_ = false;
  failure_ = nullptr;
  if (uses_ - reported_uses_ >= std::max(reported_uses_ / 4, std::ssize(halves_))) report();
}

void ExpertStore::report() {
  const auto percent = [](std::int64_t part, std::int64_t all) {
    return 100 * static_cast<double>(part) / static_cast<double>(all);
  };
  log(LogLevel::kDebug, "{:.1f}% of the experts have been used, and {:.1f}% of their last {} uses read the disk",
      percent(std::ranges::count_if(halves_, &Half::was_used), std::ssize(halves_)),
      percent(std::exchange(misses_, 0), uses_ - reported_uses_), (uses_ - reported_uses_) / 2);
  reported_uses_ = uses_;
}

void ExpertStore::expect_after(const Matrix& matrix, int halves) {
  std::vector<int> missing;
  for (int half = place_of(matrix).half + 1; half < source_.size() && halves > 0; ++half, --halves) {
    if (halves_[half].slot < 0) missing.push_back(half);
  }
  announce(missing);
}

// On a reader, since the disk's queue may be full.
void ExpertStore::announce(std::span<const int> halves) {
  if (halves.empty()) return;
  readers_.post([this, own = std::vector(halves.begin(), halves.end())] {
    std::uint64_t bytes = 0;
    for (const int half : own) {
      for (int run = 0; run < source_[half].runs(); ++run) source_.announce(half, run);
      bytes += source_[half].size_bytes();
      if (bytes >= kMostAnnouncedBytes) return;
    }
  });
}

}  // namespace braid::cpu
