#include "cli/generate/output_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace braid::cli {
namespace {

std::string name_of(const std::string& path) { return path == "-" ? "standard output" : printable(path, PATH_MAX); }

// These already have the position that the shell chose with > or >>.
std::string with_standard_name(std::string path) {
  return path == "/dev/stdout" || path == "/dev/fd/1" ? "-" : std::move(path);
}

}  // namespace

OutputFile::OutputFile(std::string path, std::optional<int> input_descriptor)
    : path_(with_standard_name(std::move(path))) {
  if (is_standard_output()) {
    descriptor_ = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  } else {
    constexpr int kFlags = O_WRONLY | O_CREAT | O_CLOEXEC;
    descriptor_ = open(path_.c_str(), kFlags | O_EXCL, DEFFILEMODE);
    created_ = descriptor_ >= 0;
    if (!created_ && errno == EEXIST) descriptor_ = open(path_.c_str(), kFlags, DEFFILEMODE);
  }
  if (descriptor_ < 0) fail_to_write(errno);

  struct stat output{}, input{};
  regular_ = fstat(descriptor_, &output) == 0 && S_ISREG(output.st_mode);
  if (regular_ && input_descriptor && fstat(*input_descriptor, &input) == 0 && input.st_dev == output.st_dev &&
      input.st_ino == output.st_ino) {
    discard();
    fail(ErrorKind::kInvalidArgument, "{} is also the input; write the answers to another file", name_of(path_));
  }
}

OutputFile::~OutputFile() { discard(); }

void OutputFile::discard() {
  if (descriptor_ >= 0) close(descriptor_);
  if (created_ && !started_) unlink(path_.c_str());
}

void OutputFile::start() {
  if (std::exchange(started_, true) || is_standard_output() || !regular_) return;
  if (ftruncate(descriptor_, 0) != 0) fail_to_write(errno);
}

void OutputFile::write(std::string_view text) {
  start();
  for (std::size_t written = 0; written < text.size();) {
    const ssize_t count = ::write(descriptor_, text.data() + written, text.size() - written);
    if (count >= 0) {
      written += count;
    } else if (errno == EAGAIN) {  // whoever shares the pipe made it non-blocking
      pollfd wanted{.fd = descriptor_, .events = POLLOUT};
      poll(&wanted, 1, -1);
    } else if (const int code = errno; code != EINTR) {
      if (regular_ && written > 0) {
        std::ignore = ftruncate(descriptor_, lseek(descriptor_, -static_cast<off_t>(written), SEEK_CUR));
      }
      fail_to_write(code);
    }
  }
}

void OutputFile::finish() {
  start();
  if (close(std::exchange(descriptor_, -1)) != 0) fail_to_write(errno);
}

void OutputFile::fail_to_write(int code) const {
  fail(ErrorKind::kSystem, "cannot write to {}: {}", name_of(path_), errno_text(code));
}

}  // namespace braid::cli
