// Sets a profile against the limits of the machine.
#pragma once

#include <optional>

#include "base/json_fwd.h"
#include "kernels/kernel_set.h"
#include "layers/profile.h"

namespace braid::cli {

// What all threads together can do in a second. Empty for the portable kernels.
std::optional<Work> measure_limits(const kernels::KernelSet& kernel_set, int threads);

// What happened between two readings of a profile that lie `seconds` apart.
Json report_profile(const Profile& before, const Profile& after, double seconds, const std::optional<Work>& limits);
void print_profile(const Json& report);

}  // namespace braid::cli
