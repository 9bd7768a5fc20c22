// Which files of a repository a model needs.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "checkpoint/hub/locate.h"

namespace braid::hub {

inline constexpr const char* kConfigFile = "config.json";

// Calls `obtain` for each file that is of use, the weights last. It answers whether the file is now in `folder`.
// Stops at a file that the model cannot do without, and returns its name. A bad shard index throws kBadCheckpoint.
std::optional<std::string> find_missing_file(const std::filesystem::path& folder, Need need,
                                             const std::function<bool(const std::string& name)>& obtain);

}  // namespace braid::hub
