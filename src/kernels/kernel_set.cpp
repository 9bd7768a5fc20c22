#include "kernels/kernel_set.h"

#include <cstdlib>
#include <string>

#include "base/error.h"
#include "kernels/sets/sets.h"

namespace braid::kernels {

std::vector<KernelSet> supported_kernel_sets() {
  std::vector<KernelSet> sets;
#if defined(__x86_64__)
  // Every processor with AVX2 and FMA has F16C.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
    sets.push_back(avx512_vnni_kernels());
  }
  if (avx2) sets.push_back(avx2_kernels());
#endif
  sets.push_back({"portable", plain_matmul_kernels(), plain_row_kernels(), plain_conv_kernels(), plain_delta_kernels(),
                  plain_attention_kernels(), plain_logit_kernels()});
  return sets;
}

KernelSet choose_kernel_set() {
  const std::vector<KernelSet> sets = supported_kernel_sets();
  const char* const forced = std::getenv("BRAID_KERNELS");
  if (forced == nullptr || *forced == '\0') return sets.front();
  std::string names;
  for (const KernelSet& set : sets) {
    if (std::string_view(forced) == set.name) return set;
    names += (names.empty() ? "" : ", ") + std::string(set.name);
  }
  fail(ErrorKind::kInvalidArgument, "BRAID_KERNELS is '{}', but this processor runs only: {}", printable(forced),
       names);
}

}  // namespace braid::kernels
