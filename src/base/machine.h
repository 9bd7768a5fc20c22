// What this process may use of the machine, within its affinity mask and its control group's limits.
#pragma once

#include <cstdint>
#include <filesystem>

namespace braid {

// `root` is where /proc and /sys are found.

// Physical cores: a second thread on one core does not help the kernels. Efficiency cores, for whose last tile each
// operation would wait, count only where they are more than two thirds of all.
int usable_cores(const std::filesystem::path& root = "/");

// Memory that can be had without swapping.
std::uint64_t available_memory_bytes(const std::filesystem::path& root = "/");

}  // namespace braid
