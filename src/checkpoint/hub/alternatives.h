// Finds a GGUF file that would run in place of one that was refused, and reads few headers to do so.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace braid::hub {

struct Candidate {
  std::string name;
  std::uint64_t size_bytes = 0;
};

enum class Verdict { kRuns, kTooLarge, kRefused };

struct Alternative {
  std::optional<Candidate> file;
  bool is_complete = true;  // no candidate was left untried
};

// After kTooLarge it seeks the largest smaller file that runs, and else the one that is nearest in size.
Alternative find_alternative(std::vector<Candidate> others, std::uint64_t refused_bytes, Verdict verdict,
                             const std::function<Verdict(const std::string& name)>& judge);

}  // namespace braid::hub
