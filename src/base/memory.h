// Large regions of memory, straight from the system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/files.h"

namespace braid {

// It asks for huge pages, and takes up no memory until it is touched.
class Mapping {
 public:
  Mapping() = default;
  // Zeros. `purpose` is for the error, which is kSystem.
  Mapping(std::uint64_t size_bytes, std::string_view purpose);
  // The first bytes of a file, read-only.
  Mapping(const InputFile& file, std::uint64_t size_bytes);
  Mapping(Mapping&& other) noexcept;
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  std::byte* data() const { return data_; }
  std::uint64_t size_bytes() const { return size_bytes_; }

  // Backs every page with memory and changes no byte, so other threads may be using it meanwhile.
  void populate() const { populate(0, size_bytes_); }
  void populate(std::uint64_t first_byte, std::uint64_t bytes) const;  // from the start of a page

 private:
  std::byte* data_ = nullptr;
  std::uint64_t size_bytes_ = 0;
};

}  // namespace braid
