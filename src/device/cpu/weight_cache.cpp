#include "device/cpu/weight_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "base/utf8.h"
#include "checkpoint/formats.h"
#include "device/arithmetic.h"

namespace braid::cpu {
namespace {

namespace fs = std::filesystem;

// Raise it whenever the file or a panel gets another layout.
constexpr int kVersion = 2;
constexpr std::string_view kMagic = "braid-weights";
constexpr std::uint64_t kMaxRecordBytes = 64 * kKiB;

std::uint64_t hash(std::string_view text, std::uint64_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

// The hub's cache links an unchanged file into the snapshot of every commit, and all of those share one packed file.
std::string without_commit(std::string source) {
  constexpr std::string_view kSnapshots = "/snapshots/";
  const std::size_t start = source.find(kSnapshots, source.find("/models--"));
  if (start == std::string::npos) return source;
  return source.erase(start, source.find('/', start + kSnapshots.size()) - start);
}

// Null if the file has none.
Json read_record(const InputFile& file) {
  std::uint64_t length = 0;
  std::string end(sizeof length + kMagic.size(), '\0');
  if (file.size_bytes() < end.size()) return {};
  file.read(file.size_bytes() - end.size(), std::as_writable_bytes(std::span(end)));
  std::memcpy(&length, end.data(), sizeof length);
  if (!end.ends_with(kMagic) || length > std::min(kMaxRecordBytes, file.size_bytes() - end.size())) return {};
  std::string text(length, '\0');
  file.read(file.size_bytes() - end.size() - length, std::as_writable_bytes(std::span(text)));
  return parse_json(text);
}

bool has_draft_head(const WeightList& weights) {
  const auto is_of_head = [](const auto* weight) { return weight->name.starts_with(kDraftPrefix); };
  return std::ranges::any_of(weights.vectors, is_of_head) ||
         std::ranges::any_of(weights.matrices, [&](const auto& entry) { return is_of_head(entry.front()); });
}

}  // namespace

// The file that some weights belong in, whether it is there or not.
class PackedFile {
 public:
  // `remark` tells a part of a model's weights from the whole.
  PackedFile(const fs::path& folder, const Packing& packing, std::string_view remark) {
    // The folder's real path, and not the file's: the hub's cache links one file into many snapshots.
    const fs::path given = fs::absolute(packing.checkpoint.source);
    const std::string source = repair_utf8((fs::weakly_canonical(given.parent_path()) / given.filename()).string());
    const std::string formats = describe_formats(packing.weights).append(remark);
    record_ = {{"version", kVersion},
               {"source", source},
               {"formats", formats},
               {"bytes", lay_out(packing.weights, nullptr)},
               {"fingerprint", fingerprint(packing.weights, packing.checkpoint)}};
    // Runs with and without the draft head do not replace each other's file.
    const std::uint64_t name = hash(formats, hash(without_commit(source), has_draft_head(packing.weights) ? 1 : 0));
    path_ = folder / fmt::format("{:016x}{}", name, WeightFolder::kExtension);
  }

  const fs::path& path() const { return path_; }
  std::uint64_t weight_bytes() const { return record_.at("bytes"); }
  std::string ending(std::uint64_t checksum) const { return ending_of(record_, checksum); }

  // Whether the file is there and right. `check` returns the checksum of its body, which is all before the record.
  bool try_open(std::uint64_t body_bytes,
                const std::function<std::uint64_t(const std::shared_ptr<const InputFile>&)>& check) const try {
    const std::shared_ptr<const InputFile> file = WeightFolder::use(path_);
    Json record = read_record(*file), expected = record_;
    if (!record.is_object() || file->size_bytes() < body_bytes) return false;
    record.erase("checksum");
    expected["source"] = record["source"];
    if (record != expected) return false;

    const std::string ending = ending_of(expected, check(file));
    std::string stored(ending.size(), '\0');
    if (file->size_bytes() == body_bytes + ending.size())
      file->read(body_bytes, std::as_writable_bytes(std::span(stored)));
    if (stored != ending) log(LogLevel::kWarning, "{} is damaged, so the weights are packed again", path_.string());
    return stored == ending;
  } catch (const Error&) {
    return false;
  }

 private:
  // The checksum also covers the one member that a start does not compare.
  static std::string ending_of(Json record, std::uint64_t checksum) {
    record["checksum"] = hash(dump_json(record["source"]), checksum);
    std::string end = dump_json(record);
    const std::uint64_t length = end.size();
    return end.append(reinterpret_cast<const char*>(&length), sizeof length).append(kMagic);
  }

  Json record_;  // without its checksum
  fs::path path_;
};

std::uint64_t fingerprint(const WeightList& weights, const Checkpoint& checkpoint) {
  std::uint64_t sum = arithmetic::kVersion;
  const auto add = [&](const std::string& name, int form) {
    sum = hash(fmt::format("{} {} {}", name, form, checkpoint.find(name)->describe_storage()), sum);
  };
  for (const Vector* vector : weights.vectors) add(vector->name, static_cast<int>(vector->form));
  for (const auto& entry : weights.matrices) {
    for (const Matrix* matrix : entry) add(matrix->name, static_cast<int>(matrix->format));
  }
  return sum;
}

fs::path WeightCache::default_folder() { return user_cache_folder() / "braid"; }

std::shared_ptr<const Mapping> WeightCache::load(const Packing& packing, bool lacks_experts) const {
  const PackedFile wanted(folder_.path(), packing, lacks_experts ? ", without experts" : "");
  std::shared_ptr<const MappedFile> mapped;
  const auto try_map = [&] {
    const bool is_sound = wanted.try_open(wanted.weight_bytes(), [&](const std::shared_ptr<const InputFile>& file) {
      mapped = std::make_shared<const MappedFile>(file, wanted.weight_bytes());
      return checksum_of({mapped->memory().data(), wanted.weight_bytes()}, packing.threads);
    });
    if (!is_sound) mapped.reset();
    return is_sound;
  };
  try {
    obtain(wanted, wanted.weight_bytes(), try_map, [&](const AtomicFile& file) {
      Checksum checksum(packing.threads);
      packing.stream([&](std::span<const std::byte> piece) {
        checksum.add(piece);
        file.append(piece);
      });
      return checksum.value();
    });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kSystem) throw;
    log(LogLevel::kWarning, "the packed weights cannot be kept, so the next start packs them again: {}", error.what());
  }
  folder_.prune(limit_bytes_);
  if (!mapped) return std::make_shared<const Mapping>(packing.into_memory());
  lay_out(packing.weights, mapped->memory().data());
  return {mapped, &mapped->memory()};
}

std::optional<PackedExperts> WeightCache::open_experts(const Packing& packing) const try {
  const PackedFile wanted(folder_.path(), packing, ", experts alone");
  std::size_t runs = 0;
  for (const auto& entry : packing.weights.matrices) runs += StoredEntry(entry, packing.checkpoint).runs();
  PackedExperts experts{nullptr, std::vector<std::uint64_t>(runs)};
  const std::span<std::byte> table = std::as_writable_bytes(std::span(experts.hashes));
  const std::uint64_t body_bytes = wanted.weight_bytes() + table.size();
  const auto try_open = [&] {
    experts.file.reset();
    return wanted.try_open(body_bytes, [&](const std::shared_ptr<const InputFile>& file) {
      experts.file = file;
      file->read(wanted.weight_bytes(), table);
      return hash_of(table);
    });
  };
  obtain(wanted, body_bytes, try_open, [&](const AtomicFile& file) {
    std::ranges::copy(packing.stream([&](std::span<const std::byte> piece) { file.append(piece); }),
                      experts.hashes.begin());
    file.append(table);
    return hash_of(table);
  });
  return experts;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kSystem) throw;
  log(LogLevel::kWarning, "the packed experts cannot be kept, so each is quantised whenever it is read: {}",
      error.what());
  return std::nullopt;
}

void WeightCache::obtain(const PackedFile& wanted, std::uint64_t body_bytes, const std::function<bool()>& try_open,
                         const std::function<std::uint64_t(const AtomicFile&)>& write) const {
  if (try_open()) return;
  {
    AtomicFile file(wanted.path());  // waits for a replica that is writing the same
    if (try_open()) return;
    std::error_code ignored;
    fs::remove(wanted.path(), ignored);  // a stale file, whose room the new one may need
    const std::uint64_t most_bytes =
        body_bytes + wanted.ending(0).size() + std::numeric_limits<std::uint64_t>::digits10;
    make_room(most_bytes);
    file.reserve(most_bytes);
    const std::string ending = wanted.ending(write(file));
    file.append(std::as_bytes(std::span(ending)));
    file.commit();
  }
  if (!try_open()) fail(ErrorKind::kSystem, "{} cannot be read back", wanted.path().string());
  log(LogLevel::kInfo, "the packed weights are kept in {}", wanted.path().string());
}

// It removes nothing in vain.
void WeightCache::make_room(std::uint64_t size_bytes) const {
  const std::uint64_t free_bytes = limit_bytes_ - std::min(limit_bytes_, folder_.bytes_in_use());
  if (size_bytes > free_bytes) {
    fail(ErrorKind::kSystem, "they take {}, and --weight-cache-size is {}{}", format_bytes(size_bytes),
         format_bytes(limit_bytes_),
         free_bytes < limit_bytes_ ? ", of which files in use leave " + format_bytes(free_bytes) : "");
  }
  folder_.prune(limit_bytes_ - size_bytes);
}

std::vector<CachedWeights> WeightCache::list() const {
  std::vector<CachedWeights> entries;
  for (const WeightFolder::File& file : folder_.files()) {
    CachedWeights& entry = entries.emplace_back(CachedWeights{file.path, file.size_bytes});
    try {
      const Json record = file.is_partial ? Json() : read_record(InputFile(entry.file));
      entry.formats = record.at("formats");
      entry.source = record.at("source");
    } catch (const std::exception&) {
      entry.formats.clear();
    }
  }
  std::ranges::sort(entries, {},
                    [](const CachedWeights& entry) { return std::tie(entry.source, entry.formats, entry.file); });
  return entries;
}

void WeightCache::remove(const CachedWeights& entry) {
  std::error_code error;
  fs::remove(entry.file, error);
  if (error) fail(ErrorKind::kSystem, "cannot remove {}: {}", entry.file.string(), error.message());
}

}  // namespace braid::cpu
