#include "checkpoint/hub/locate.h"

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/client.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/model_files.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/settings.h"

namespace braid::hub {
namespace {

namespace fs = std::filesystem;

// One revision of one repository, on the hub and in the cache.
class HubModel {
 public:
  explicit HubModel(ModelId id)
      : id_(std::move(id)), settings_(Settings::from_environment()), cache_(settings_.cache, id_.repository) {}

  fs::path locate(Need need) {
    const std::optional<std::string> cached = cache_.commit_of(id_.revision);
    const std::optional<std::string> missing = cached ? missing_from_cache(*cached, need) : kConfigFile;
    if (settings_.offline) {
      if (!missing) return cache_.snapshot(*cached);
      fail(ErrorKind::kDownloadRefused, "HF_HUB_OFFLINE is set, and the cache in {} lacks its {}",
           settings_.cache.string(), printable(*missing));
    }
    // With a copy to fall back on, waiting for the hub to recover is not worth it.
    retries_ = missing ? kRetries : 0;
    try {
      return update(need);
    } catch (const Error& error) {
      if (missing || error.kind() == ErrorKind::kInvalidArgument) throw;
      log(LogLevel::kWarning, "using the cached copy of {}, because {}", id_.repository, error.what());
      return cache_.snapshot(*cached);
    }
  }

 private:
  std::optional<std::string> missing_from_cache(const std::string& commit, Need need) const {
    try {
      return find_missing_file(cache_.snapshot(commit), need,
                               [&](const std::string& name) { return cache_.has(commit, name); });
    } catch (const Error&) {
      return "weights, since the shard index is damaged";  // a newer commit may mend it
    }
  }

  fs::path update(Need need) {
    Client client(settings_, id_.repository);
    const std::string commit = is_commit(id_.revision) ? id_.revision : current_commit(client);
    const auto missing = find_missing_file(cache_.snapshot(commit), need,
                                           [&](const std::string& name) { return obtain(client, commit, name); });
    if (missing) {
      fail(*missing == kConfigFile ? ErrorKind::kDownloadRefused : ErrorKind::kBadCheckpoint,
           "the repository {} has no {}", id_.repository, printable(*missing));
    }
    // The ref moves last, and not for a config alone, so a model that ran without a network always still does.
    const std::optional<std::string> before = cache_.commit_of(id_.revision);
    if (need == Need::kModel || !before || missing_from_cache(*before, Need::kModel)) {
      cache_.set_commit(id_.revision, commit);
    }
    return cache_.snapshot(commit);
  }

  std::string current_commit(Client& client) const {
    const Lookup config = client.look_up(id_.revision, kConfigFile, retries_);
    if (config.is_known_absent) {
      fail(ErrorKind::kBadCheckpoint, "the repository {} has no {}", id_.repository, kConfigFile);
    }
    if (!config.file) fail(ErrorKind::kDownloadRefused, "its {} was not found on the hub (HTTP 404)", kConfigFile);
    return config.file->commit;
  }

  // Asks by commit, so that all files belong together even if the branch moves meanwhile.
  bool obtain(Client& client, const std::string& commit, const std::string& name) const {
    if (cache_.has(commit, name)) return true;
    if (cache_.is_marked_absent(commit, name)) return false;
    const auto [file, is_known_absent] = client.look_up(commit, name, retries_);
    if (is_known_absent) cache_.mark_absent(commit, name);
    if (!file) return false;

    const FileLock lock = cache_.lock_blob(file->etag);
    if (cache_.has(commit, name)) return true;  // whoever held the lock has fetched it
    std::error_code absent;
    const std::uint64_t size_bytes = fs::file_size(cache_.blob(file->etag), absent);
    if (absent || size_bytes != file->size_bytes.value_or(size_bytes)) {
      download(client, *file, cache_.blob(file->etag), settings_.show_progress);
    }
    cache_.link(commit, name, file->etag);
    return true;
  }

  ModelId id_;
  Settings settings_;
  Cache cache_;
  int retries_ = kRetries;
};

}  // namespace

fs::path locate(const std::string& model, Need need) {
  const std::string shown = printable(model, 4096);
  std::error_code error;
  const fs::file_status status = fs::status(model, error);
  if (fs::is_directory(status)) return model;
  if (fs::exists(status)) {
    fail(ErrorKind::kBadCheckpoint, "'{}' is a file, and a model is a folder with {} and safetensors weights", shown,
         kConfigFile);
  }
  std::optional<ModelId> id = parse_model_id(model);
  if (!id) {
    fail(ErrorKind::kBadCheckpoint, "'{}' is neither a folder ({}) nor a hub id of the form owner/name[@revision]",
         shown, error.message());
  }
  try {
    return HubModel(std::move(*id)).locate(need);
  } catch (const Error& refusal) {
    if (refusal.kind() != ErrorKind::kDownloadRefused) throw;
    fail(refusal.kind(), "'{}' is not a folder, and cannot be downloaded: {}", shown, refusal.what());
  }
}

}  // namespace braid::hub
