// Reads a model's files, with errors that name the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace braid {

// A regular file that is open for reading. Failures throw kBadCheckpoint, and a Git LFS pointer is one.
class InputFile {
 public:
  using Reader = std::function<void(std::uint64_t offset, std::span<std::byte> into)>;

  explicit InputFile(std::filesystem::path path);
  // One that has not been downloaded to `path` yet. It has no descriptor, and is for one thread.
  InputFile(std::filesystem::path path, std::uint64_t size_bytes, Reader read_remote);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size_bytes() const { return size_bytes_; }
  int descriptor() const { return descriptor_; }
  bool is_remote() const { return descriptor_ < 0; }
  // As of when it was opened. It changes whenever the file does, also if its modification time is put back.
  const std::string& stamp() const { return stamp_; }

  // Fills `into` from `offset`. Any thread may call it.
  void read(std::uint64_t offset, std::span<std::byte> into) const;

 private:
  void inspect();

  std::filesystem::path path_;
  int descriptor_;
  std::uint64_t size_bytes_ = 0;
  std::string stamp_;
  Reader read_remote_;
};

// Gives null if there is no such file.
using FileOpener = std::function<std::shared_ptr<const InputFile>(const std::filesystem::path& path)>;
std::shared_ptr<const InputFile> open_if_present(const std::filesystem::path& path);

// Also true for a link that leads nowhere, which is a damaged file and not a missing one.
bool is_present(const std::filesystem::path& path);

std::string home_folder();
// $XDG_CACHE_HOME, or ~/.cache.
std::filesystem::path user_cache_folder();

// A whole file of at most `max_bytes`, without its byte order mark.
std::string read_text_file(const std::filesystem::path& path, std::uint64_t max_bytes);

}  // namespace braid
