#include "base/files.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "base/error.h"
#include "base/file_stamps.h"
#include "base/numbers.h"
#include "base/utf8.h"

namespace braid {

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail(ErrorKind::kBadCheckpoint, "{}: {}", path_.string(), errno_text(errno));
  try {
    inspect();
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

InputFile::InputFile(std::filesystem::path path, std::uint64_t size_bytes, Reader read_remote)
    : path_(std::move(path)), descriptor_(-1), size_bytes_(size_bytes), read_remote_(std::move(read_remote)) {}

InputFile::~InputFile() {
  if (!is_remote()) close(descriptor_);
}

void InputFile::inspect() {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    fail(ErrorKind::kBadCheckpoint, "{} is not a regular file", path_.string());
  }
  size_bytes_ = status.st_size;
  stamp_ = current_stamp(*this);

  constexpr std::string_view kPointer = "version https://git-lfs";
  std::string start(std::min<std::uint64_t>(size_bytes_, kPointer.size()), '\0');
  read(0, std::as_writable_bytes(std::span(start)));
  if (start == kPointer) {
    fail(ErrorKind::kBadCheckpoint, "{} is a Git LFS pointer, not the file itself. Run 'git lfs pull' in its folder",
         path_.string());
  }
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> into) const {
  if (is_remote()) return read_remote_(offset, into);
  while (!into.empty()) {
    const ssize_t count = pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(ErrorKind::kBadCheckpoint, "{}: {}", path_.string(), errno_text(errno));
    if (count == 0) fail(ErrorKind::kBadCheckpoint, "{} is cut short: it ends at byte {}", path_.string(), offset);
    offset += count;
    into = into.subspan(count);
  }
}

std::shared_ptr<const InputFile> open_if_present(const std::filesystem::path& path) {
  return is_present(path) ? std::make_shared<const InputFile>(path) : nullptr;
}

bool is_present(const std::filesystem::path& path) {
  std::error_code absent;
  return exists(symlink_status(path, absent));
}

std::string home_folder() {
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_dir : ".";
}

std::filesystem::path user_cache_folder() {
  const char* const given = std::getenv("XDG_CACHE_HOME");
  const std::string folder = given != nullptr && *given != '\0' ? given : "~/.cache";
  return folder.starts_with("~/") ? home_folder() + folder.substr(1) : folder;
}

std::string read_text_file(const std::filesystem::path& path, std::uint64_t max_bytes) {
  const InputFile file(path);
  if (file.size_bytes() > max_bytes) {
    fail(ErrorKind::kBadCheckpoint, "{} has {}, and the limit is {}", path.string(), format_bytes(file.size_bytes()),
         format_bytes(max_bytes));
  }
  std::string text(file.size_bytes(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  check_unchanged(file);
  text.erase(0, text.size() - without_bom(text).size());
  return text;
}

}  // namespace braid
