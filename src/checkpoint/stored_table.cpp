#include "checkpoint/stored_table.h"

#include <fcntl.h>

#include <algorithm>

#include "base/error.h"
#include "checkpoint/match.h"

namespace braid {

void StoredTable::bind(Checkpoint& checkpoint) {
  const auto name_of = [&](std::size_t shard) { return fmt::format("{}.shard_{}.weight", name_, shard); };
  const bool is_whole = checkpoint.find(name_of(0)) == nullptr;
  const auto watch = [&](const std::shared_ptr<const InputFile>& file) { watches_.try_emplace(file.get(), *file); };
  watches_.clear();
  shards_.clear();
  rows_ = 0;
  do {
    const std::string name = is_whole ? name_ + ".weight" : name_of(shards_.size());
    const Tensor* const found = checkpoint.find(name);
    const std::int64_t rows = found != nullptr && !found->shape.empty() ? found->shape.front() : 0;
    match_tensor(checkpoint, name, {rows, std::int64_t{parts_} * part_width_});
    Shard& shard = shards_.emplace_back(Shard{checkpoint.tensors.extract(name).mapped(), {}, rows_});
    if (shard.rows.rotation) shard.rows.refuse("is rotated, which a table must not be");
    rows_ += rows;
    watch(shard.rows.file);
    if (shard.rows.factors.values) watch(shard.rows.factors.values->file);
    if (!shard.rows.lies_whole() || part_width_ % shard.rows.type->block_elements != 0) continue;
    shard.parts = shard.rows;
    shard.parts.shape = {rows * parts_, part_width_};
  } while (!is_whole && checkpoint.find(name_of(shards_.size())) != nullptr);
  if (rows_ < least_rows_)
    shards_.back().rows.refuse(fmt::format("ends a table of {} rows, but the model needs {}", rows_, least_rows_));
}

std::uint64_t StoredTable::stored_bytes() const {
  std::uint64_t bytes = 0;
  for (const Shard& shard : shards_) bytes += shard.rows.type->bytes_of(element_count(shard.rows.shape));
  return bytes;
}

std::string StoredTable::stamps() const {
  std::string all;
  for (const Shard& shard : shards_) all += shard.rows.file->stamp() + '\n';
  return all;
}

const StoredTable::Shard& StoredTable::shard_of(std::int64_t row) const {
  BRAID_CHECK(row >= 0 && row < rows_);
  return *std::prev(std::ranges::upper_bound(shards_, row, {}, &Shard::first_row));
}

void StoredTable::fetch_ahead(std::span<const std::int64_t> rows) const {
  for (const std::int64_t row : rows) {
    const Shard& shard = shard_of(row);
    const std::uint64_t bytes = shard.rows.type->bytes_of(shard.rows.shape.back());
    posix_fadvise(shard.rows.file->descriptor(),
                  static_cast<off_t>(shard.rows.offset + (row - shard.first_row) * bytes), static_cast<off_t>(bytes),
                  POSIX_FADV_WILLNEED);
  }
}

void StoredTable::read(std::span<const std::int64_t> rows, int part, float* values) const {
  if (part == 0) fetch_ahead(rows);  // so that the disk works on all at once
  std::vector<std::byte> stored;
  std::vector<float> wide;
  for (const std::int64_t row : rows) {
    const Shard& shard = shard_of(row);
    const bool is_cut = shard.parts.type != nullptr;
    const std::int64_t own = row - shard.first_row;
    (is_cut ? shard.parts : shard.rows).read_floats(is_cut ? own * parts_ + part : own, 1, stored, wide);
    values = std::copy_n(wide.data() + (is_cut ? 0 : part * part_width_), part_width_, values);
  }
}

void StoredTable::check_unchanged() const {
  for (const auto& [file, watch] : watches_) watch.check();
}

}  // namespace braid
