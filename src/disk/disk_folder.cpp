#include "disk/disk_folder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "base/private_files.h"

namespace braid {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFilePrefix = "braid-", kEntrySuffix = ".entry", kPagesSuffix = ".pages";
constexpr std::uint64_t kSectorBytes = 4 * kKiB;
// The folder is scanned after each sixteenth of its limit that is written, and then trimmed to leave that much free.
constexpr std::uint64_t kScanDivisor = 16;
constexpr std::chrono::minutes kDraftLife{10};  // an older draft was left by a writer that died

struct Found {
  DiskFolder::Time used;
  bool is_pages = false;  // an entry goes before the pages that it needs
  std::string name;
  std::uint64_t size_bytes = 0;

  auto operator<=>(const Found&) const = default;
};

bool is_ours(const std::string& name) {
  return name.starts_with(kFilePrefix) &&
         (name.ends_with(kEntrySuffix) || name.ends_with(kPagesSuffix) || name.ends_with(StateFile::kDraftSuffix));
}

// The user may have named a folder that others need too, such as /tmp.
void close_to_others(const fs::path& folder) {
  std::error_code error, gone;
  bool is_shared = (fs::status(folder, gone).permissions() & fs::perms::sticky_bit) != fs::perms::none;
  for (fs::directory_iterator item(folder, error); !error && item != fs::directory_iterator(); item.increment(error)) {
    if (!is_ours(item->path().filename())) {
      is_shared = true;
    } else if (!item->is_symlink(gone)) {
      make_private(item->path());
    }
  }
  if (!error && !is_shared) make_private(folder);
}

// Files whose times lie ahead would outlast all others. They keep their order, and count as used just before `latest`.
void take_back_times(const fs::path& folder, std::vector<Found>& files, DiskFolder::Time latest) {
  const DiskFolder::Time horizon = DiskFolder::Time::clock::now() + DiskFolder::kLongestLead;
  std::error_code ignored;
  for (auto file = files.rbegin(); file != files.rend() && file->used > horizon; ++file) {
    file->used = latest -= std::chrono::microseconds(1);
    fs::last_write_time(folder / file->name, file->used, ignored);
  }
  std::ranges::sort(files);
}

std::vector<Found> scan(const fs::path& folder) {
  std::vector<Found> files;
  std::error_code error, gone;
  for (fs::directory_iterator item(folder, error); !error && item != fs::directory_iterator(); item.increment(error)) {
    const std::string name = item->path().filename();
    const bool is_draft = name.ends_with(StateFile::kDraftSuffix), is_pages = name.ends_with(kPagesSuffix);
    if (!is_ours(name)) continue;
    const DiskFolder::Time used = item->last_write_time(gone);
    const std::uint64_t size_bytes = item->file_size(gone);
    if (gone || (is_draft && DiskFolder::Time::clock::now() - used > kDraftLife && fs::remove(item->path(), gone)))
      continue;
    files.push_back({used, is_pages, name, round_up(size_bytes, kSectorBytes)});
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

void DiskFolder::create(const fs::path& path) {
  if (const std::error_code error = create_private_folder(path))
    fail(ErrorKind::kSystem, "--disk-cache: cannot make {}: {}", printable(path.string(), 4096), error.message());
}

DiskFolder::DiskFolder(fs::path path, std::uint64_t limit_bytes, std::uint64_t fingerprint)
    : path_(std::move(path)),
      limit_bytes_(limit_bytes),
      prefix_(fmt::format("{}{}-{:016x}-", kFilePrefix, StateFile::kVersion, fingerprint)) {
  close_to_others(path_);
  trim(limit_bytes_, Time::max());
}

fs::path DiskFolder::entry_path(const PrefixKey& key) const {
  return path_ / fmt::format("{}{:016x}{}", prefix_, key.hash, kEntrySuffix);
}

fs::path DiskFolder::pages_path(const Digest& digest) const {
  return path_ / fmt::format("{}{:02x}{}", prefix_, fmt::join(std::span(digest).first<16>(), ""), kPagesSuffix);
}

bool DiskFolder::make_room(const std::vector<std::uint64_t>& file_bytes, Time kept_since) {
  std::uint64_t bytes = 0;
  for (const std::uint64_t size : file_bytes) bytes += round_up(size, kSectorBytes);
  if (bytes > limit_bytes_) return false;
  const std::uint64_t slack = limit_bytes_ / kScanDivisor;
  if (kept_since != exhausted_at_ && (used_bytes_ + bytes > limit_bytes_ || unscanned_bytes_ > slack))
    trim(limit_bytes_ - std::max(bytes, slack), kept_since);
  if (used_bytes_ + bytes > limit_bytes_) {
    exhausted_at_ = kept_since;
    return false;
  }
  used_bytes_ += bytes;
  unscanned_bytes_ += bytes;
  return true;
}

std::optional<std::vector<std::uint64_t>> DiskFolder::take_listing() { return std::exchange(listing_, {}); }

void DiskFolder::trim(std::uint64_t most_bytes, Time kept_since) {
  std::vector<Found> files = scan(path_);
  take_back_times(path_, files, std::min(kept_since, Time::clock::now()));
  used_bytes_ = unscanned_bytes_ = 0;
  for (const Found& file : files) used_bytes_ += file.size_bytes;
  listing_.emplace();
  for (const Found& file : files) {
    std::error_code ignored;
    if (used_bytes_ > most_bytes && file.used < kept_since && fs::remove(path_ / file.name, ignored)) {
      used_bytes_ -= file.size_bytes;
    } else if (file.name.starts_with(prefix_) && file.name.ends_with(kEntrySuffix)) {
      std::from_chars(&file.name[prefix_.size()], &file.name.back(), listing_->emplace_back(), 16);
    }
  }
}

}  // namespace braid
