// Keeps those experts in memory that are most in demand, and reads the others on its own threads.
//
// It deals in halves: an expert's matrices before its activation, or the one after. Halves of one size share a shelf
// of equal slots, so nothing fragments. A step has one vote for each layer, which its tokens share. So a long prompt,
// which passes through every expert, displaces only those that are least in demand.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <map>
#include <mutex>

#include "base/work_queue.h"
#include "device/cpu/expert_source.h"

namespace braid::cpu {

// One thread at a time uses it. It calls want() for all that a layer needs, then take() for each phase, then finish().
class ExpertStore {
 public:
  // The memory that it cannot work without.
  static std::uint64_t least_bytes(const WeightList& experts);

  // Fills `memory_bytes` evenly from all layers. A matrix's `data` then only tells the store which one it is.
  ExpertStore(const Packing& packing, const WeightCache* cache, std::uint64_t memory_bytes);
  ExpertStore(const ExpertStore&) = delete;
  ExpertStore& operator=(const ExpertStore&) = delete;

  static ExpertStore& of(const Matrix& matrix) { return *place_of(matrix).store; }

  // The matrix's half, for that share of the step's tokens.
  void want(const Matrix& matrix, float share);
  // Some of the first `end` wanted halves that it has not given yet, by their number, or none once it has given all.
  // They stay until the next call, and meanwhile it reads on, also past `end`. Throws kSystem.
  std::span<const int> take(int end);
  // Of a matrix whose half take() has just given.
  Address address(const Matrix& matrix) const;
  // Also after a failure.
  void finish();
  // Most of the next so many halves will be wanted soon.
  void expect_after(const Matrix& matrix, int halves);

 private:
  struct Place {
    ExpertStore* store;
    int half;
    std::uint64_t offset;
  };

  struct Shelf {
    std::uint64_t slot_bytes = 0;
    std::byte* slots = nullptr;
    std::vector<int> halves;  // in each slot, or -1
    int held = 0;
    int fetched = 0;          // of those that are held, the ones that were missing
    bool is_waiting = false;  // for a slot that is about to be released
  };

  struct Half {
    Shelf* shelf = nullptr;
    int slot = -1;
    float demand = 0;
    bool was_used = false;
    bool is_held = false;
    bool is_fetched = false;
    // The mutex guards these.
    int unread_runs = 0;
    bool is_spoilt = false;
  };

  struct Wanted {
    int half;
    bool is_given = false;
  };

  static const Place& place_of(const Matrix& matrix) { return *pointer_to<const Place>(matrix.data); }
  static std::byte* bytes_of(const Half& half) { return half.shelf->slots + half.slot * half.shelf->slot_bytes; }

  void build_shelves(const WeightList& experts, std::uint64_t memory_bytes);
  void fill(int threads);
  void hold_wanted(int end);
  int choose_slot(Shelf& shelf, bool may_wait) const;
  void hold(int number, int slot);
  void read(int number, int run, std::byte* into);
  void release(Half& half);
  void announce(std::span<const int> halves);
  void report();

  ExpertSource source_;
  std::deque<Place> places_;
  std::vector<Half> halves_;
  std::map<std::uint64_t, Shelf> shelves_;  // by their halves' size
  Mapping memory_;
  std::vector<Wanted> wanted_;
  std::vector<int> given_;
  bool has_announced_ = false;
  double votes_ = 0;  // since demands were last halved
  std::int64_t uses_ = 0, reported_uses_ = 0;
  std::int64_t misses_ = 0;  // since the last report

  std::mutex mutex_;
  std::condition_variable has_read_;
  std::exception_ptr failure_;
  WorkQueue readers_;  // its jobs use all of the above
};

}  // namespace braid::cpu
