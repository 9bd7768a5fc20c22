// The names of a GGUF file's parts.
#pragma once

#include <string>
#include <vector>

namespace braid {

// For any one of NAME-00001-of-0000N.gguf, all of them in order. Any other name is its own only part.
std::vector<std::string> split_parts(const std::string& name);

// NAME, for a name of either kind.
std::string without_split_suffix(const std::string& name);

}  // namespace braid
