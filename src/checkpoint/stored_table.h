// A table that stays in its file, because a token needs only a few of its rows and it may be larger than memory.
#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/file_watch.h"
#include "checkpoint/tensor.h"

namespace braid {

// Once it is bound, any thread may read it.
class StoredTable {
 public:
  // `name` is what comes before ".weight". A row has so many equal parts, each of which is read on its own.
  StoredTable(std::string name, int part_width, int parts = 1)
      : name_(std::move(name)), part_width_(part_width), parts_(parts) {}

  // Before it is bound: it must have so many.
  void require_rows(std::int64_t count) { least_rows_ = std::max(least_rows_, count); }
  // Takes its tensors out of the checkpoint: NAME.weight, or NAME.shard_0.weight and so on. Throws kBadCheckpoint.
  void bind(Checkpoint& checkpoint);

  int part_width() const { return part_width_; }
  std::uint64_t stored_bytes() const;
  // They tell it from any other table, since its contents are too large for a checksum.
  std::string stamps() const;

  // Starts to bring those rows from the disk, and does not wait for them.
  void fetch_ahead(std::span<const std::int64_t> rows) const;
  // One part of each row, side by side. The values count only if a later check_unchanged() does not throw.
  void read(std::span<const std::int64_t> rows, int part, float* values) const;
  void check_unchanged() const;

 private:
  struct Shard {
    Tensor rows;
    Tensor parts;  // the same with a row for each part, unless that would cut a block or its scale
    std::int64_t first_row;
  };

  const Shard& shard_of(std::int64_t row) const;

  std::string name_;
  int part_width_, parts_;
  std::vector<Shard> shards_;
  std::int64_t rows_ = 0, least_rows_ = 0;
  std::map<const InputFile*, FileWatch> watches_;
};

}  // namespace braid
