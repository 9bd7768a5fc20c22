#include "checkpoint/hub/repository.h"

#include "base/error.h"
#include "base/numbers.h"
#include "base/split_files.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/remote_file.h"

namespace braid::hub {

Repository::Repository(const Settings& settings, const ModelId& id, int retries)
    : client_(std::make_shared<Client>(settings, id.repository)),
      cache_(settings.cache, id.repository),
      revision_(id.revision),
      commit_(is_commit(id.revision) ? id.revision : ""),
      retries_(retries),
      shows_progress_(settings.show_progress) {}

const Lookup& Repository::look_up(const std::string& name) {
  if (const auto known = lookups_.find(name); known != lookups_.end()) return known->second;
  Lookup answer = client_->look_up(commit_.empty() ? revision_ : commit_, name, retries_);
  if (answer.is_known_absent && !commit_.empty()) cache_.mark_absent(commit_, name);
  if (answer.file && commit_.empty()) commit_ = answer.file->commit;
  return lookups_.emplace(name, std::move(answer)).first->second;
}

const std::vector<std::string>& Repository::names() {
  if (names_) return *names_;
  std::vector<std::string> paths;
  for (const ListedFile& file : client_->list_files(commit_.empty() ? revision_ : commit_, retries_)) {
    paths.push_back(file.path);
    if (file.size_bytes) listed_bytes_[file.path] = *file.size_bytes;
  }
  return names_.emplace(std::move(paths));
}

std::vector<std::string> Repository::names_if_listed() try {
  return has_no_list_ ? std::vector<std::string>() : names();
} catch (const Error&) {
  has_no_list_ = true;
  return {};
}

std::uint64_t Repository::size_bytes(const std::string& name) {
  std::uint64_t total = 0;
  for (const std::string& part : split_parts(name)) {
    if (const auto listed = listed_bytes_.find(part); listed != listed_bytes_.end() && !lookups_.contains(part)) {
      total += listed->second;
      continue;
    }
    const std::optional<RemoteFile>& file = look_up(part).file;
    if (!file) break;
    total += file->size_bytes.value_or(0);
  }
  return total;
}

bool Repository::exists(const std::string& name) {
  if (!commit_.empty() && cache_.has(commit_, name)) return true;
  if (!commit_.empty() && cache_.is_marked_absent(commit_, name)) return false;
  return look_up(name).file.has_value();
}

bool Repository::has_blob(const RemoteFile& file) const {
  std::error_code absent;
  const std::uint64_t bytes = std::filesystem::file_size(cache_.blob(file.etag), absent);
  return !absent && bytes == file.size_bytes.value_or(bytes);
}

bool Repository::is_stored(const std::string& name) {
  if (!exists(name)) return false;
  if (cache_.has(commit_, name)) return true;
  const std::optional<RemoteFile>& file = look_up(name).file;
  return file && has_blob(*file);
}

void Repository::check_room(std::span<const std::string> names) {
  std::uint64_t needed_bytes = 0;
  for (const std::string& name : names) {
    if (is_stored(name)) continue;
    if (const std::optional<RemoteFile>& file = look_up(name).file)
      needed_bytes += bytes_to_download(*file, cache_.blob(file->etag));
  }
  std::filesystem::path folder = std::filesystem::absolute(cache_.blob(""));
  while (!is_present(folder) && folder.has_relative_path()) folder = folder.parent_path();
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
  if (unknown || space.capacity == 0 || needed_bytes <= space.available) return;
  fail(ErrorKind::kSystem,
       "the download of {}{} needs {} of disk, and {} has {} free; HF_HOME or HF_HUB_CACHE chooses another cache",
       printable(names.front()), names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "",
       format_bytes(needed_bytes), folder.string(), format_bytes(space.available));
}

bool Repository::obtain(const std::string& name) {
  if (!exists(name)) return false;
  if (cache_.has(commit_, name)) return true;
  const std::optional<RemoteFile>& file = look_up(name).file;
  if (!file) return false;
  const FileLock lock = cache_.lock_blob(file->etag);
  if (cache_.has(commit_, name)) return true;  // whoever held the lock has fetched it
  if (!has_blob(*file)) {
    check_room({&name, 1});
    download(*client_, *file, cache_.blob(file->etag), shows_progress_);
  }
  cache_.link(commit_, name, file->etag);
  return true;
}

std::shared_ptr<const InputFile> Repository::open(const std::filesystem::path& path) {
  const std::string name = path.lexically_relative(snapshot());
  if (!is_safe_path(name) || !exists(name)) return nullptr;
  if (is_stored(name) && obtain(name)) return open_if_present(path);
  std::shared_ptr<const InputFile>& opened = opened_[name];
  if (const std::optional<RemoteFile>& file = look_up(name).file; file && !opened)
    opened = open_remote(client_, *file, path);
  return opened;
}

}  // namespace braid::hub
