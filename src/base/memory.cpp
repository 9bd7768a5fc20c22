#include "base/memory.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"

namespace braid {
namespace {

constexpr std::uint64_t kPageBytes = 4 * kKiB;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older C libraries do not name

}  // namespace

Mapping::Mapping(std::uint64_t size_bytes, std::string_view purpose) : size_bytes_(size_bytes) {
  if (size_bytes == 0) return;
  void* start = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    fail(ErrorKind::kSystem, "cannot map {} for {}: {}", format_bytes(size_bytes), purpose, errno_text(errno));
  }
  madvise(start, size_bytes, MADV_HUGEPAGE);  // only a wish
  data_ = static_cast<std::byte*>(start);
}

Mapping::Mapping(const InputFile& file, std::uint64_t size_bytes) : size_bytes_(size_bytes) {
  void* start = mmap(nullptr, size_bytes, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (start == MAP_FAILED) fail(ErrorKind::kSystem, "cannot map {}: {}", file.path().string(), errno_text(errno));
  madvise(start, size_bytes, MADV_HUGEPAGE);
  data_ = static_cast<std::byte*>(start);
}

Mapping::Mapping(Mapping&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_bytes_(std::exchange(other.size_bytes_, 0)) {}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_bytes_, other.size_bytes_);
  return *this;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_bytes_);
}

void Mapping::populate(std::uint64_t first_byte, std::uint64_t bytes) const {
  if (data_ == nullptr || madvise(data_ + first_byte, bytes, kPopulateWrite) == 0) return;
  if (errno != EINVAL) fail(ErrorKind::kSystem, "cannot allocate {}: {}", format_bytes(bytes), errno_text(errno));
  // Before Linux 5.14: a write that leaves the byte as it is, whoever else writes it.
  for (std::uint64_t offset = first_byte; offset < first_byte + bytes; offset += kPageBytes) {
    auto expected = std::byte{0};
    std::atomic_ref(data_[offset]).compare_exchange_strong(expected, expected);
  }
}

}  // namespace braid
