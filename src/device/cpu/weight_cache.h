// Packed weights on disk, so that a later start only maps and checks them, and replicas share their pages.
//
// A file is the weights as lay_out() places them, a JSON record, the record's length in 8 bytes, and "braid-weights".
// The record's `version` is 2. A file of another version is replaced, since its source still has all that it held.
// A file of experts that stay on disk has a hash of each run before its record, since no start reads all of it.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/atomic_file.h"
#include "base/numbers.h"
#include "device/cpu/packing.h"
#include "device/cpu/weight_folder.h"

namespace braid::cpu {

struct CachedWeights {
  std::filesystem::path file;
  std::uint64_t size_bytes = 0;
  std::string source;  // empty if the file is unfinished or damaged
  std::string formats;
};

struct PackedExperts {
  std::shared_ptr<const InputFile> file;
  std::vector<std::uint64_t> hashes;  // as Packing::stream() gives them. No run is right until it has matched its own.
};

// Of all that the packed bytes depend on, with the files' stamps in place of their contents.
std::uint64_t fingerprint(const WeightList& weights, const Checkpoint& checkpoint);

class PackedFile;

class WeightCache {
 public:
  static constexpr std::uint64_t kDefaultLimitBytes = 64 * kGiB;

  // $XDG_CACHE_HOME/braid, or ~/.cache/braid.
  static std::filesystem::path default_folder();
  explicit WeightCache(std::filesystem::path folder, std::uint64_t limit_bytes = kDefaultLimitBytes)
      : folder_(std::move(folder)), limit_bytes_(limit_bytes) {}

  // Points each weight into the memory that it returns. That is the cached file, which it first makes unless a sound
  // one matches the checkpoint as it is now. If it cannot, it warns, and packs into memory. Nothing that happens to the
  // file afterwards changes that memory. It also prunes the folder to its limit.
  std::shared_ptr<const Mapping> load(const Packing& packing, bool lacks_experts) const;
  // The same for experts that stay on disk, but that it only opens their file. None if it cannot be made.
  std::optional<PackedExperts> open_experts(const Packing& packing) const;

  std::vector<CachedWeights> list() const;
  // A process that has mapped the file keeps its pages. Throws kSystem.
  static void remove(const CachedWeights& entry);

 private:
  // Calls `try_open` until it succeeds, and `write` in between, which returns a checksum. Throws kSystem.
  void obtain(const PackedFile& wanted, std::uint64_t body_bytes, const std::function<bool()>& try_open,
              const std::function<std::uint64_t(const AtomicFile&)>& write) const;
  void make_room(std::uint64_t size_bytes) const;

  WeightFolder folder_;
  std::uint64_t limit_bytes_;
};

}  // namespace braid::cpu
