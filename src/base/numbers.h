// Whole-number rounding, and sizes in bytes as people write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace braid {

inline constexpr std::uint64_t kKiB = 1024, kMiB = kKiB * kKiB, kGiB = kMiB * kKiB;

template <class Count>
constexpr Count divide_up(Count count, std::type_identity_t<Count> unit) {
  return (count + unit - 1) / unit;
}

template <class Count>
constexpr Count round_up(Count count, std::type_identity_t<Count> unit) {
  return divide_up(count, unit) * unit;
}

// "19.3 MiB".
std::string format_bytes(std::uint64_t bytes);

// Reads "2GiB", "1.5 GB", "512M" or "4096". K, M, G and T alone count in 1024s. Throws kInvalidArgument.
std::uint64_t parse_bytes(std::string_view text);

}  // namespace braid
