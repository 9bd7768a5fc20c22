#include "device/cpu/expert_source.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/log.h"

namespace braid::cpu {
namespace {

// Only that costs much more than reading the result would.
bool is_rounded(const StoredEntry::Part& part) {
  return !part.tensor.type->is_quantized() && code_bits(part.matrix.format) > 0;
}

template <class Body>
void for_each_file(const StoredEntry& entry, const Body& body) {
  for (const StoredEntry::Part& part : entry.parts()) {
    for (const Tensor* tensor = &part.tensor; tensor != nullptr; tensor = tensor->factors.values.get()) {
      body(*tensor->file);
      if (tensor->source && tensor->source->second_file() != nullptr) body(*tensor->source->second_file());
    }
  }
}

}  // namespace

ExpertSource::ExpertSource(const Packing& packing, const WeightCache* cache) : rounding_(packing.kernel_set.rounding) {
  entries_.reserve(packing.weights.matrices.size());
  std::uint64_t offset = 0;
  std::size_t runs = 0;
  bool any_is_rounded = false;
  for (const auto& entry : packing.weights.matrices) {
    entries_.push_back({{entry, packing.checkpoint}, offset, runs});
    const StoredEntry& stored = entries_.back().stored;
    offset += stored.size_bytes();
    runs += stored.runs();
    for_each_file(stored, [&](const InputFile& file) { watches_.try_emplace(&file, file); });
    any_is_rounded |= std::ranges::any_of(stored.parts(), is_rounded);
  }
  if (any_is_rounded && cache != nullptr) packed_ = cache->open_experts(packing);
}

void ExpertSource::announce(int entry, int run) const {
  const auto& [stored, packed_offset, first_run] = entries_[entry];
  if (!packed_ || is_damaged_) return stored.announce(run);
  posix_fadvise(packed_->file->descriptor(), static_cast<off_t>(packed_offset + stored.offset_of(run)),
                static_cast<off_t>(stored.bytes_of(run)), POSIX_FADV_WILLNEED);
}

void ExpertSource::read(int entry, int run, std::byte* into) const {
  announce(entry, run);  // so that it comes in one piece, and nothing beyond it
  const Entry& own = entries_[entry];
  into += own.stored.offset_of(run);
  if (!read_packed(own, run, into)) repack(own.stored, run, into);
}

bool ExpertSource::read_packed(const Entry& entry, int run, std::byte* into) const {
  if (!packed_ || is_damaged_) return false;
  const std::span bytes(into, entry.stored.bytes_of(run));
  std::string fault = packed_->file->path().string() + " is damaged";
  try {
    packed_->file->read(entry.packed_offset + entry.stored.offset_of(run), bytes);
    if (hash_of(bytes) == packed_->hashes[entry.first_run + run]) return true;
  } catch (const Error& error) {
    fault = error.what();
  }
  if (is_damaged_.exchange(true)) return false;
  log(LogLevel::kWarning, "{}, so until the next start each expert is quantised whenever it is read", fault);
  std::error_code ignored;
  std::filesystem::remove(packed_->file->path(), ignored);
  return false;
}

void ExpertSource::repack(const StoredEntry& entry, int run, std::byte* into) const {
  const auto check_files = [&] { for_each_file(entry, [&](const InputFile& file) { watches_.at(&file).check(); }); };
  try {
    ThreadPool(1).for_each(1, [&](int /*task*/, int /*thread*/) { Packer(rounding_).pack_run(entry, run, into); });
  } catch (const Error& error) {
    check_files();
    fail(ErrorKind::kSystem, "cannot read an expert: {}", error.what());
  }
  check_files();
}

}  // namespace braid::cpu
