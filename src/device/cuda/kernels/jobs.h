// What both kinds of product do before and after their sums.
#pragma once

#include "device/cuda/kernels/codes.h"

namespace braid::cuda {

BRAID_INLINE const Job& job_of(const Jobs& jobs, int block) {
  int index = 0;
  while (block >= jobs.all[index].end_block) ++index;
  return jobs.all[index];
}

// One panel of outputs, of one expert.
struct PanelTask {
  const Jobs& jobs;
  const Job& job;
  int expert;
  int panel;

  BRAID_INLINE PanelTask(const Jobs& all, const Job& own, int own_expert, int index)
      : jobs(all), job(own), expert(own_expert), panel(own.bands != nullptr ? load(own.bands + index) : index) {}

  // A gate, if there is one, has the pass before the matrix.
  BRAID_INLINE int first_pass() const { return job.gate.data != nullptr ? 0 : 1; }
  BRAID_INLINE const Panels& matrix(int pass) const { return pass == 0 ? job.gate : job.matrix; }
  BRAID_INLINE const std::byte* weights(int pass) const {
    return matrix(pass).data + expert * jobs.expert_bytes + panel * matrix(pass).stride_bytes;
  }

  // By `threads` threads, of which this is one.
  BRAID_INLINE void send_for_weights(int thread, int threads) const {
    for (int pass = first_pass(); pass < 2; ++pass) {
      int bytes = 0;
      with_weights(matrix(pass).format, [&](auto tag) {
        bytes = least(jobs.early_bytes, bytes_of_panel<typename decltype(tag)::Format>(
                                            matrix(pass).format, parts_of(jobs.width, kGroupInputs)));
      });
      for (int at = thread * kPlaneBytes; at < bytes; at += threads * kPlaneBytes) prefetch(weights(pass) + at);
    }
  }

  // Whether a pass needs what the output held: to add to it, or because the gate's pass has left its result there.
  BRAID_INLINE bool reads_output(int pass) const { return pass == 1 && (first_pass() == 0 || job.accumulates != 0); }

  // The value that a pass leaves in the panel's `output`.
  BRAID_INLINE float finish(int pass, int output, float sum, float held) const {
    const Panels& own = matrix(pass);
    const bool is_gated = first_pass() == 0;
    if (!is_gated && job.accumulates != 0) sum = held + sum;
    if (own.bias != nullptr) {
      sum = fused(sum, own.gain, load(own.bias + expert * jobs.expert_biases + panel * kLanes + output) * own.gain);
    } else {
      sum *= own.gain;
    }
    if (is_gated && pass == 1) return (job.limits ? job.limits.bound_value(sum) : sum) * held;
    if (job.limits) sum = job.limits.bound_input(sum);
    if (job.activation != Activation::kNone) sum = activate(job.activation, sum);
    return job.limits ? job.limits.bound_gate(sum) : sum;
  }
};

}  // namespace braid::cuda
