#include "base/split_files.h"

#include <fmt/core.h>

#include <algorithm>

namespace braid {
namespace {

constexpr std::string_view kPattern = "-00000-of-00000.gguf";

// 0 unless it ends like the pattern.
int part_count(std::string_view name) {
  if (name.size() < kPattern.size()) return 0;
  const std::string_view end = name.substr(name.size() - kPattern.size());
  const auto fits = [](char found, char wanted) {
    return wanted == '0' ? found >= '0' && found <= '9' : found == wanted;
  };
  return std::ranges::equal(end, kPattern, fits) ? std::stoi(std::string(end.substr(10, 5))) : 0;
}

}  // namespace

std::vector<std::string> split_parts(const std::string& name) {
  const int count = part_count(name);
  if (count == 0) return {name};
  std::vector<std::string> parts;
  for (int part = 1; part <= count; ++part)
    parts.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", without_split_suffix(name), part, count));
  return parts;
}

std::string without_split_suffix(const std::string& name) {
  return name.substr(0, part_count(name) > 0 ? name.size() - kPattern.size() : name.rfind('.'));
}

}  // namespace braid
