#include "base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/numbers.h"

namespace braid {
namespace {

namespace fs = std::filesystem;

// The file's word at `index`, if that is a positive number. "max" and -1 both mean that there is no limit.
std::optional<std::uint64_t> read_number(const fs::path& path, int index = 0) {
  std::ifstream file(path);
  std::int64_t number = 0;
  for (int at = 0; at <= index; ++at) file >> number;
  return file && number > 0 ? std::optional<std::uint64_t>(number) : std::nullopt;
}

// The number that follows the word `key` in a file.
std::optional<std::uint64_t> read_field(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  std::uint64_t number = 0;
  for (std::string word; file >> word;) {
    if (word == key && file >> number) return number;
  }
  return std::nullopt;
}

// The folders of this process's control group and of those above it, in versions 1 and 2. A limit in any one binds.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, names, group;
       std::getline(file, id, ':') && std::getline(file, names, ':') && std::getline(file, group);) {
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == std::string::npos) continue;
    fs::path folder = root / "sys/fs/cgroup" / names;
    folders.push_back(folder);
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

// Whether a list such as "0-3,8" holds the number.
bool is_listed_in(const fs::path& path, int number) {
  std::ifstream file(path);
  for (int first = 0; file >> first;) {
    int last = first;
    if (file.get() == '-' && file >> last) file.get();
    if (number >= first && number <= last) return true;
  }
  return false;
}

int fast_cores_in_mask(const fs::path& root) {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return static_cast<int>(std::thread::hardware_concurrency());
  // Intel's efficiency cores are listed, and Arm's have less than half the capacity of the best.
  std::map<std::string, std::uint64_t> capacities;
  std::uint64_t best = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    std::string siblings = std::to_string(cpu);
    const fs::path folder = root / "sys/devices/system/cpu" / ("cpu" + siblings);
    std::ifstream(folder / "topology/thread_siblings_list") >> siblings;
    capacities[siblings] =
        is_listed_in(root / "sys/devices/cpu_atom/cpus", cpu) ? 0 : read_number(folder / "cpu_capacity").value_or(1);
    best = std::max(best, capacities[siblings]);
  }
  const auto fast = std::ranges::count_if(capacities, [&](const auto& core) { return 2 * core.second >= best; });
  return static_cast<int>(3 * fast >= std::ssize(capacities) ? fast : std::ssize(capacities));
}

}  // namespace

int usable_cores(const fs::path& root) {
  std::uint64_t cores = fast_cores_in_mask(root);
  for (const fs::path& group : control_groups(root, "cpu")) {
    const bool unified = fs::exists(group / "cpu.max");
    const auto quota = read_number(group / (unified ? "cpu.max" : "cpu.cfs_quota_us"));
    const auto period = unified ? read_number(group / "cpu.max", 1) : read_number(group / "cpu.cfs_period_us");
    if (quota && period) cores = std::min(cores, *quota / *period);
  }
  return std::max(1, static_cast<int>(cores));
}

std::uint64_t available_memory_bytes(const fs::path& root) {
  const auto listed_kib = read_field(root / "proc/meminfo", "MemAvailable:");
  std::uint64_t available = listed_kib ? *listed_kib * kKiB : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& group : control_groups(root, "memory")) {
    // Past memory.high a process is not ended, but all but stopped.
    for (const auto& [name, held_key] :
         {std::pair{"memory.max", "anon"}, {"memory.high", "anon"}, {"memory.limit_in_bytes", "total_rss"}}) {
      const auto limit = read_number(group / name);
      if (!limit) continue;
      // Cached files count against the limit too, but they give way.
      const std::uint64_t held = read_field(group / "memory.stat", held_key).value_or(0);
      available = std::min(available, *limit - std::min(*limit, held));
    }
  }
  return available;
}

}  // namespace braid
