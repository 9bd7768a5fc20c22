// What this process may use of the machine, within its affinity mask and its control group's limits.
#pragma once

#include <cstdint>

namespace braid {

// Physical cores: a second thread on one core does not help the kernels.
int usable_cores();

// Memory that can be had without swapping.
std::uint64_t available_memory_bytes();

}  // namespace braid
