#include "checkpoint/hub/download.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "base/byte_progress.h"
#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "checkpoint/hub/checksum.h"

namespace braid::hub {
namespace {

namespace fs = std::filesystem;

// The hub's storage refuses to send a very large file in one reply.
constexpr std::uint64_t kMaxRequestBytes = 8 * kGiB;

fs::path partial_path(const fs::path& target) { return target.string() + ".incomplete"; }

// The first bytes of a file. It stays on the disk if it is not finished.
class PartialFile {
 public:
  explicit PartialFile(fs::path path)
      : path_(std::move(path)), descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
    check(descriptor_ >= 0);
    size_bytes_ = lseek(descriptor_, 0, SEEK_END);
  }
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile() { close(descriptor_); }

  const fs::path& path() const { return path_; }
  std::uint64_t size_bytes() const { return size_bytes_; }

  void append(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      check(count >= 0);
      size_bytes_ += count;
      bytes.remove_prefix(count);
    }
  }

  void truncate(std::uint64_t size_bytes) {
    check(ftruncate(descriptor_, static_cast<off_t>(size_bytes)) == 0);
    size_bytes_ = size_bytes;
  }

  // Flushes first, so that a power cut cannot leave a damaged file under the name of a checked one.
  void finish_as(const fs::path& target) const {
    check(fsync(descriptor_) == 0 && std::rename(path_.c_str(), target.c_str()) == 0);
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) fail(ErrorKind::kSystem, "cannot write {}: {}", path_.string(), errno_text(errno));
  }

  fs::path path_;
  int descriptor_;
  std::uint64_t size_bytes_ = 0;
};

// Asks once for the rest of the file. Returns the reply if the file is still not whole.
std::optional<Reply> continue_transfer(Client& client, const RemoteFile& file, PartialFile& partial,
                                       ByteProgress& progress) {
  bool has_begun = false;
  std::string fault;
  std::optional<std::uint64_t> end = partial.size_bytes() + kMaxRequestBytes;
  if (end >= file.size_bytes) end.reset();
  Reply reply = client.get(file, partial.size_bytes(), end, [&](const Reply& head, std::string_view bytes) {
    if (!std::exchange(has_begun, true)) {
      const std::uint64_t first = head.first_byte().value_or(partial.size_bytes());
      if (first > partial.size_bytes()) fault = "the server sent the wrong part";
      partial.truncate(fault.empty() ? first : 0);
    }
    if (file.size_bytes && partial.size_bytes() + bytes.size() > *file.size_bytes) {
      fault = fmt::format("the server sent more than its size of {} bytes", *file.size_bytes);
      partial.truncate(0);
    }
    if (!fault.empty()) return false;
    partial.append(bytes);
    progress.update(partial.size_bytes());
    return true;
  });

  if (reply.status == 416 && partial.size_bytes() > 0) {  // what we hold is no start of this file
    partial.truncate(0);
    return continue_transfer(client, file, partial, progress);
  }
  if (!fault.empty()) reply.failure = fault;
  if (!reply.is_success() || !reply.failure.empty()) return reply;
  if (partial.size_bytes() == file.size_bytes.value_or(partial.size_bytes())) return std::nullopt;
  reply.failure = fmt::format("{} of its size of {} bytes came", partial.size_bytes(), *file.size_bytes);
  return reply;
}

// Goes on for as long as the tries get further than before.
void transfer(Client& client, const RemoteFile& file, PartialFile& partial, bool show_progress) {
  ByteProgress progress("Downloading " + file.name, partial.size_bytes(), file.size_bytes, show_progress);
  std::uint64_t furthest_bytes = partial.size_bytes();
  int retry = 0;
  while (partial.size_bytes() != file.size_bytes) {
    const std::optional<Reply> failed = continue_transfer(client, file, partial, progress);
    if (!failed) return;
    if (partial.size_bytes() > furthest_bytes) {
      furthest_bytes = partial.size_bytes();
      retry = 0;
    } else {
      client.wait_or_fail(*failed, file.name, retry++, kRetries);
    }
  }
}

}  // namespace

std::uint64_t bytes_to_download(const RemoteFile& file, const fs::path& target) {
  std::error_code absent;
  const std::uint64_t held_bytes = fs::file_size(partial_path(target), absent),
                      size_bytes = file.size_bytes.value_or(0);
  return absent ? size_bytes : size_bytes - std::min(held_bytes, size_bytes);
}

void download(Client& client, const RemoteFile& file, const fs::path& target, bool show_progress) {
  PartialFile partial(partial_path(target));
  if (file.size_bytes && partial.size_bytes() > *file.size_bytes) partial.truncate(0);
  transfer(client, file, partial, show_progress);
  if (!matches_etag(partial.path(), file.etag)) {
    log(LogLevel::kWarning, "{} does not match its checksum, so it is downloaded again", printable(file.name));
    partial.truncate(0);
    transfer(client, file, partial, show_progress);
    if (!matches_etag(partial.path(), file.etag)) {
      unlink(partial.path().c_str());
      fail(ErrorKind::kBadCheckpoint, "{} came from {} damaged, twice: its checksum is not the hash {}",
           printable(file.name), file.url.origin, file.etag);
    }
  }
  partial.finish_as(target);
}

}  // namespace braid::hub
