// What the processor's operations compute with: the kernels, the threads, scratch memory and the step's tables.
#pragma once

#include <chrono>
#include <cmath>
#include <cstddef>
#include <span>
#include <type_traits>

#include "base/thread_pool.h"
#include "device/cpu/kernels/kernel_set.h"
#include "device/device.h"

namespace braid::cpu {

inline Address address_of(const void* pointer) { return Address{reinterpret_cast<std::uintptr_t>(pointer)}; }

template <class Item>
Item* pointer_to(Address address) {
  return reinterpret_cast<Item*>(address);  // NOLINT(performance-no-int-to-ptr): it was a pointer
}

inline float* row_of(const Rows& rows, std::int64_t row) { return pointer_to<float>(rows.data) + row * rows.stride; }
inline const float* floats_of(const Vector& vector) { return pointer_to<const float>(vector.data); }

class Workspace {
 public:
  // If it only counts, it starts no thread and runs no task.
  Workspace(Device& device, const kernels::KernelSet& kernel_set, int threads, bool only_counts)
      : device_(device),
        kernels_(kernel_set),
        threads_(threads),
        only_counts_(only_counts),
        pool_(only_counts ? 1 : threads) {}

  const kernels::KernelSet& kernels() const { return kernels_; }
  int threads() const { return threads_; }
  // An operation that reads scratch or the tables outside its tasks takes all that it needs first, and then asks this.
  bool only_counts() const { return only_counts_; }

  // body(task, thread), on all threads.
  template <class Body>
  void for_each(Operation operation, int count, const Body& body) {
    if (only_counts_) return;
    const auto start = std::chrono::steady_clock::now();
    pool_.for_each(count, body);
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    profile_.entries[static_cast<int>(operation)].seconds += seconds;
    if (count > 1) profile_.parallel_seconds += seconds;
  }

  // body(row) for light work: a task is several rows, and a few rows do not wake the other threads.
  template <class Body>
  void for_each_row(Operation operation, int rows, const Body& body) {
    constexpr int kTaskRows = 4;
    for_each(operation, divide_up(rows, kTaskRows), [&](int task, int /*thread*/) {
      for (int row = task * kTaskRows; row < rows && row < (task + 1) * kTaskRows; ++row) body(row);
    });
  }

  void count(Operation operation, const Work& work) {
    Work& total = profile_.entries[static_cast<int>(operation)].work;
    for (const auto amount :
         {&Work::memory_bytes, &Work::wide_multiplies, &Work::narrow_multiplies, &Work::float_multiplies})
      total.*amount += work.*amount;
  }
  const Profile& profile() const { return profile_; }

  template <class Item>
    requires std::is_trivially_destructible_v<Item>
  std::span<Item> take(std::size_t count) {
    return {pointer_to<Item>(device_.scratch().take(count * sizeof(Item))), count};
  }
  Rows take_rows(int count, int width) { return device_.take_rows(count, width); }

  void begin_step(const StepTables& tables) { tables_ = tables; }
  const StepTables& tables() const { return tables_; }
  std::span<const Span> spans() const { return tables_.spans; }
  std::byte* block(BlockId id) const {
    return pointer_to<std::byte>(tables_.arena + static_cast<std::uint64_t>(id) * tables_.layout->block_bytes);
  }
  // The block at `index` in the owner's list for the state's group.
  template <class SpanOrSnapshot>
  std::byte* block(const SpanOrSnapshot& owner, const StatePlace& state, int index) const {
    return block(tables_.plan->blocks_of(owner, state.group)[index]);
  }

  // Normalises `count` values on their own, with any weights of the norm from `first` on. `output` may be `values`.
  void normalize(const RmsNorm& norm, const float* values, int first, int count, float* output) const {
    const float mean_square = kernels_.rows.sum_of_squares(values, count) / static_cast<float>(count);
    const float* const weights = floats_of(norm.weights);
    kernels_.rows.scale(values, norm.gain / std::sqrt(mean_square + norm.epsilon),
                        weights != nullptr ? weights + first : nullptr, count, output);
  }
  void normalize(const RmsNorm& norm, const float* values, float* output) const {
    normalize(norm, values, 0, norm.size(), output);
  }

 private:
  Device& device_;
  kernels::KernelSet kernels_;
  int threads_;
  bool only_counts_;
  ThreadPool pool_;
  Profile profile_;
  StepTables tables_;
};

}  // namespace braid::cpu
