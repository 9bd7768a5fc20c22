#include "cli/bench_profile.h"

#include <fmt/core.h>

#include <atomic>
#include <chrono>

#include "base/json.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/thread_pool.h"

namespace braid::cli {

std::optional<Work> measure_limits(const kernels::KernelSet& kernel_set, int threads) {
  const kernels::PeakKernels& peak = kernel_set.peak;
  if (peak.read == nullptr) return std::nullopt;
  ThreadPool pool(threads);
  const auto best_rate = [&](int tasks, const auto& work) {
    double best = 0;
    for (int round = 0; round < 12; ++round) {
      std::atomic<std::uint64_t> done = 0;
      const auto start = std::chrono::steady_clock::now();
      pool.for_each(tasks, [&](int task, int /*thread*/) { done += work(task); });
      best = std::max(best, static_cast<double>(done) /
                                std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return static_cast<std::uint64_t>(best);
  };
  const Mapping memory(kGiB, "measuring the memory's speed");
  memory.populate();
  return Work{best_rate(1024, [&](int task) { return peak.read(memory.data() + task * kMiB, kMiB); }),
              best_rate(4 * threads, [&](int) { return peak.multiply_wide(); }),
              best_rate(4 * threads, [&](int) { return peak.multiply_narrow(); }),
              best_rate(4 * threads, [&](int) { return peak.multiply_floats(); })};
}

Json report_profile(const Profile& before, const Profile& after, double seconds, const std::optional<Work>& limits) {
  Json operations = Json::array();
  double least_total = 0, timed = 0;
  for (std::size_t index = 0; index < kOperationNames.size(); ++index) {
    const Profile::Entry &first = before.entries[index], &last = after.entries[index];
    const auto least = [&](std::uint64_t Work::* amount) {
      return limits
                 ? static_cast<double>(last.work.*amount - first.work.*amount) / static_cast<double>((*limits).*amount)
                 : 0;
    };
    // Reading and computing can overlap wholly.
    const double least_seconds =
        std::max(least(&Work::memory_bytes),
                 least(&Work::wide_multiplies) + least(&Work::narrow_multiplies) + least(&Work::float_multiplies));
    const double spent = last.seconds - first.seconds;
    if (spent == 0) continue;
    least_total += least_seconds;
    timed += spent;
    operations.push_back({{"name", kOperationNames[index]},
                          {"seconds", spent},
                          {"share_of_time", spent / seconds},
                          {"share_of_limit", least_seconds > 0 ? Json(least_seconds / spent) : Json()}});
  }
  operations.push_back({{"name", "between operations"},
                        {"seconds", seconds - timed},
                        {"share_of_time", 1 - timed / seconds},
                        {"share_of_limit", nullptr}});
  return {{"operations", operations},
          {"serial_share", 1 - (after.parallel_seconds - before.parallel_seconds) / seconds},
          {"share_of_limit", limits ? Json(least_total / seconds) : Json()}};
}

void print_profile(const Json& report) {
  const auto percent = [](const Json& share) {
    return share.is_null() ? "-" : fmt::format("{:.1f}%", 100 * share.get<double>());
  };
  constexpr const char* kRow = "  {:<22}{:>10}{:>10}{:>14}\n";
  fmt::print(kRow, "operation", "ms", "of time", "of its limit");
  for (const Json& row : report["operations"]) {
    fmt::print(kRow, row["name"].get<std::string>(), fmt::format("{:.1f}", 1000 * row["seconds"].get<double>()),
               percent(row["share_of_time"]), percent(row["share_of_limit"]));
  }
  fmt::print("  serial: {}; of the machine's limit: {}\n\n", percent(report["serial_share"]),
             percent(report["share_of_limit"]));
}

}  // namespace braid::cli
