// From what an operation is given to what a kernel is.
#pragma once

#include "device/cpu/workspace.h"
#include "device/cuda/kernels/shared_memory.h"
#include "device/cuda/stream.h"

namespace braid::cuda {

using cpu::pointer_to;

inline View view_of(const Rows& rows) { return {pointer_to<float>(rows.data), rows.stride}; }
inline const float* on_card(const Vector& vector) { return pointer_to<const float>(vector.card_data); }
inline const float* on_card(const Vector* vector) { return vector != nullptr ? on_card(*vector) : nullptr; }
inline Norm norm_of(const RmsNorm* norm) {
  return norm != nullptr ? Norm{on_card(norm->weights), norm->epsilon, norm->gain} : Norm{};
}

// Whole warps, as few as cover `count`.
inline int threads_for(int count, int most_threads) { return std::min(round_up(count, kLanes), most_threads); }

// With a thread for each of `arguments.width` values of each part of each row.
template <class Arguments>
void launch_for_values(Stream& stream, Operation operation, int rows, const Arguments& arguments, int parts = 1) {
  const int width = static_cast<int>(arguments.width), threads = threads_for(width, Arguments::kThreads);
  if (width > 0) stream.launch(operation, arguments, {rows, divide_up(width, threads), parts}, threads);
}

}  // namespace braid::cuda
