// One repository's part of huggingface_hub's cache:
//   models--OWNER--NAME/refs/REVISION            holds a commit
//   models--OWNER--NAME/snapshots/COMMIT/FILE    links to a blob
//   models--OWNER--NAME/blobs/ETAG
//   models--OWNER--NAME/.no_exist/COMMIT/FILE    marks a file that the commit lacks
//   .locks/models--OWNER--NAME/ETAG.lock
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace braid::hub {

// Relative to `folder`.
std::vector<std::string> files_under(const std::filesystem::path& folder);

// Holds flock() on a file, as Python's filelock does. Waits for whoever has it.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_ = -1;
};

// Every name that it is given must be safe (see names.h). Failures throw kSystem.
class Cache {
 public:
  Cache(const std::filesystem::path& root, const std::string& repository);

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  std::filesystem::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

  bool has(const std::string& commit, const std::string& name) const;
  bool is_marked_absent(const std::string& commit, const std::string& name) const;
  // The commit that `revision` is, or named when it was last looked up.
  std::optional<std::string> commit_of(const std::string& revision) const;
  // The commits that have a snapshot, the last changed first.
  std::vector<std::string> commits() const;

  // Whoever writes or links a blob holds its lock. This also makes the folder of the blobs.
  FileLock lock_blob(const std::string& etag) const;
  void link(const std::string& commit, const std::string& name, const std::string& etag) const;

  // These two do nothing where they cannot write, so that a read-only cache can be used.
  void mark_absent(const std::string& commit, const std::string& name) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace braid::hub
