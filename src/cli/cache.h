// `braid cache`: lists and clears the packed weights.
#pragma once

#include <optional>
#include <string>

namespace braid::cli {

struct CacheCommand {
  bool clears = false;
  std::optional<std::string> model;  // only this model's
  bool json = false;
};

int cache(const CacheCommand& command);

}  // namespace braid::cli
