#include "checkpoint/hub/remote_file.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"

namespace braid::hub {
namespace {

// A mirror that knows no ranges starts each reply at the first byte.
constexpr std::uint64_t kMaxSkippedBytes = 256 * kMiB;

class RangeReader {
 public:
  RangeReader(std::shared_ptr<Client> client, RemoteFile file) : client_(std::move(client)), file_(std::move(file)) {}

  void operator()(std::uint64_t offset, std::span<std::byte> into) {
    if (offset > start_.size()) return fetch(offset, into);
    if (offset + into.size() > start_.size()) {
      std::vector<std::byte> more(offset + into.size() - start_.size());
      fetch(start_.size(), more);
      start_.insert(start_.end(), more.begin(), more.end());
    }
    std::ranges::copy(std::span(start_).subspan(offset, into.size()), into.begin());
  }

 private:
  // Asks once, and moves `offset` and `into` past what came.
  Reply try_to_fetch(std::uint64_t& offset, std::span<std::byte>& into) const {
    std::optional<std::uint64_t> position;
    bool is_misplaced = false;
    Reply reply = client_->get(file_, offset, offset + into.size(), [&](const Reply& head, std::string_view bytes) {
      const std::uint64_t first = position.value_or(head.first_byte().value_or(offset));
      is_misplaced = first > offset || offset - first > kMaxSkippedBytes;
      if (is_misplaced) return false;
      position = first + bytes.size();
      bytes.remove_prefix(std::min<std::uint64_t>(offset - first, bytes.size()));
      const std::size_t count = bytes.copy(reinterpret_cast<char*>(into.data()), into.size());
      offset += count;
      into = into.subspan(count);
      return count == bytes.size();
    });
    if (is_misplaced)
      fail(ErrorKind::kDownloadRefused, "{} does not send parts of {}", file_.url.origin, printable(file_.name));
    if (reply.failure.empty()) reply.failure = "too few bytes came";
    return reply;
  }

  void fetch(std::uint64_t offset, std::span<std::byte> into) const {
    for (int retry = 0; !into.empty();) {
      const std::uint64_t before = offset;
      const Reply reply = try_to_fetch(offset, into);
      if (offset == before) client_->wait_or_fail(reply, file_.name, retry++, kRetries);
    }
  }

  std::shared_ptr<Client> client_;
  RemoteFile file_;
  std::vector<std::byte> start_;
};

}  // namespace

std::shared_ptr<const InputFile> open_remote(std::shared_ptr<Client> client, RemoteFile file,
                                             std::filesystem::path path) {
  if (!file.size_bytes)
    fail(ErrorKind::kDownloadRefused, "{} does not give the size of {}", file.url.origin, printable(file.name));
  const std::uint64_t size_bytes = *file.size_bytes;
  return std::make_shared<const InputFile>(std::move(path), size_bytes,
                                           RangeReader(std::move(client), std::move(file)));
}

}  // namespace braid::hub
