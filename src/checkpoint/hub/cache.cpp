#include "checkpoint/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "checkpoint/hub/names.h"

namespace braid::hub {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const fs::path& path, int code) {
  fail(ErrorKind::kSystem, "cannot write {}: {}. HF_HOME or HF_HUB_CACHE chooses another cache", path.string(),
       errno_text(code));
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_to_write(folder, error.value());
}

// Readers see the old text or the new, never a part. On failure the old text stays.
void try_to_replace(const fs::path& path, const std::string& text) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  const fs::path draft = fmt::format("{}.{}.tmp", path.string(), syscall(SYS_gettid));
  if (std::ofstream(draft) << text << std::flush) fs::rename(draft, path, error);
  fs::remove(draft, error);
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

}  // namespace

std::vector<std::string> files_under(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied, ignored)) {
    if (entry.is_regular_file(ignored)) names.push_back(entry.path().lexically_relative(folder));
  }
  return names;
}

FileLock::FileLock(const fs::path& path) {
  while (true) {
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (descriptor_ < 0) fail_to_write(path, errno);
    // Any other failure means a file system without locks. The checksum still guards the blob there.
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      log(LogLevel::kWarning, "waiting for another download, which holds {}", path.string());
      lock_interruptibly(descriptor_);
    }
    // Some versions of filelock delete the file as they let go, and a lock on a deleted file keeps nobody out.
    struct stat status{};
    if (fstat(descriptor_, &status) != 0 || status.st_nlink > 0) return;
    close(descriptor_);
  }
}

FileLock::~FileLock() { close(descriptor_); }

Cache::Cache(const fs::path& root, const std::string& repository)
    : folder_(root / folder_name(repository)), locks_(root / ".locks" / folder_.filename()) {}

bool Cache::has(const std::string& commit, const std::string& name) const { return is_file(snapshot(commit) / name); }

bool Cache::is_marked_absent(const std::string& commit, const std::string& name) const {
  return is_file(folder_ / ".no_exist" / commit / name);
}

std::optional<std::string> Cache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  return is_safe_name(commit) ? std::optional(commit) : std::nullopt;
}

std::vector<std::string> Cache::commits() const {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / "snapshots", ignored))
    names.push_back(entry.path().filename());
  std::ranges::sort(names, std::greater(),
                    [&](const std::string& name) { return fs::last_write_time(snapshot(name), ignored); });
  return names;
}

FileLock Cache::lock_blob(const std::string& etag) const {
  make_folder(folder_ / "blobs");
  make_folder(locks_);
  return FileLock(locks_ / (etag + ".lock"));
}

void Cache::link(const std::string& commit, const std::string& name, const std::string& etag) const {
  if (has(commit, name)) return;
  const fs::path pointer = snapshot(commit) / name;
  make_folder(pointer.parent_path());
  std::error_code error;
  fs::remove(pointer, error);  // a link whose blob was deleted
  fs::create_symlink(blob(etag).lexically_relative(pointer.parent_path()), pointer, error);
  // Where the file system has no links, the snapshot holds the file itself.
  if (error == std::errc::operation_not_permitted || error == std::errc::operation_not_supported) {
    fs::rename(blob(etag), pointer, error);
  }
  if (error) fail_to_write(pointer, error.value());
}

void Cache::mark_absent(const std::string& commit, const std::string& name) const {
  try_to_replace(folder_ / ".no_exist" / commit / name, "");
}

void Cache::set_commit(const std::string& revision, const std::string& commit) const {
  if (!is_commit(revision) && commit_of(revision) != commit) try_to_replace(folder_ / "refs" / revision, commit);
}

}  // namespace braid::hub
