// The hub's protocol for the files of one repository: redirects, refusals and when to try again.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checkpoint/hub/http.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/settings.h"

namespace braid::hub {

struct RemoteFile {
  std::string name;
  Url url;
  std::string commit;  // a safe name
  std::string etag;    // a safe name
  std::optional<std::uint64_t> size_bytes;
};

struct ListedFile {
  std::string path;  // a safe one
  std::optional<std::uint64_t> size_bytes;
};

struct Lookup {
  std::optional<RemoteFile> file;
  bool is_known_absent = false;  // the hub said that this very file is missing, which a bare 404 does not
};

// Every failure throws kDownloadRefused.
class Client {
 public:
  Client(const Settings& settings, std::string repository);

  // A failure that may pass is tried again up to `retries` times.
  Lookup look_up(const std::string& revision, const std::string& name, int retries);

  std::vector<ListedFile> list_files(const std::string& revision, int retries);

  // One try at the bytes from `offset` up to `end`, or the file's. The reply may start elsewhere, break off, or be a
  // refusal.
  Reply get(const RemoteFile& file, std::uint64_t offset, std::optional<std::uint64_t> end,
            const BodyReader& read_body);

  // Waits before another try, which is retry number `retry`, counted from 0. Throws what `reply` means instead if
  // that will not pass, or if `retries` are spent.
  void wait_or_fail(const Reply& reply, const std::string& name, int retry, int retries) const;

 private:
  Reply follow(Url url, const std::vector<std::string>& headers, const BodyReader& read_body);
  std::string explain(const Reply& reply, const std::string& name) const;

  HttpSession session_;
  Url endpoint_;
  std::string token_;
  std::string repository_;
};

inline constexpr int kRetries = 4;

}  // namespace braid::hub
