// One revision of a repository on the hub, and its way into the cache. It asks nothing twice.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "base/files.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/client.h"

namespace braid::hub {

// A failure of the hub throws kDownloadRefused, and one of the disk kSystem.
class Repository {
 public:
  Repository(const Settings& settings, const ModelId& id, int retries);

  // The first answer settles the commit, so that all files belong together even if the branch moves meanwhile.
  const Lookup& look_up(const std::string& name);
  // Of that commit.
  std::filesystem::path snapshot() const { return cache_.snapshot(commit_); }

  // Makes the cache's branch or tag name that commit.
  void move_revision() const { cache_.set_commit(revision_, commit_); }

  const std::vector<std::string>& names();
  // The same, but none if there is no list, which a mirror may not offer.
  std::vector<std::string> names_if_listed();
  // Of all its parts, if it is a GGUF file.
  std::uint64_t size_bytes(const std::string& name);

  bool exists(const std::string& name);
  // Whether it takes no download.
  bool is_stored(const std::string& name);
  // Throws unless the disk has room for all of them together.
  void check_room(std::span<const std::string> names);
  // Brings it into the snapshot. False if there is no such file.
  bool obtain(const std::string& name);
  // As a FileOpener, for a path in the snapshot.
  std::shared_ptr<const InputFile> open(const std::filesystem::path& path);

 private:
  bool has_blob(const RemoteFile& file) const;

  std::shared_ptr<Client> client_;
  Cache cache_;
  std::string revision_;
  std::string commit_;
  int retries_;
  bool shows_progress_;
  std::map<std::string, Lookup> lookups_;
  std::optional<std::vector<std::string>> names_;
  bool has_no_list_ = false;
  std::map<std::string, std::uint64_t> listed_bytes_;
  std::map<std::string, std::shared_ptr<const InputFile>> opened_;
};

}  // namespace braid::hub
