// Where the experts that stay on disk are read from: the model's own files, or a packed file if they must be quantised.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <vector>

#include "base/file_watch.h"
#include "device/cpu/weight_cache.h"

namespace braid::cpu {

// Entries are numbered as in the list. Any thread may use it.
class ExpertSource {
 public:
  // Without a cache, or if that cannot take them, experts are quantised each time that they are read.
  ExpertSource(const Packing& packing, const WeightCache* cache);

  int size() const { return static_cast<int>(entries_.size()); }
  const StoredEntry& operator[](int entry) const { return entries_[entry].stored; }

  // Asks the system to start reading.
  void announce(int entry, int run) const;
  // The bytes that the run had at the load, or else it throws kSystem. `into` is for the whole entry.
  void read(int entry, int run, std::byte* into) const;

 private:
  struct Entry {
    StoredEntry stored;
    std::uint64_t packed_offset;
    std::size_t first_run;
  };

  bool read_packed(const Entry& entry, int run, std::byte* into) const;
  void repack(const StoredEntry& entry, int run, std::byte* into) const;

  kernels::RoundingKernels rounding_;
  std::vector<Entry> entries_;
  std::map<const InputFile*, FileWatch> watches_;
  std::optional<PackedExperts> packed_;
  mutable std::atomic<bool> is_damaged_ = false;
};

}  // namespace braid::cpu
