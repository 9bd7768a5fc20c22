// The tools that a request declares, as far as reading and constraining their calls needs them.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace braid {

inline constexpr std::size_t kMaxToolNameBytes = 256;  // also of a parameter's name

// Whether it can be written in a call and read back.
bool is_tool_name(std::string_view name);

struct Tool {
  std::map<std::string, unsigned, std::less<>> parameter_types;  // sets of JsonTypes
  bool is_strict = false;
};

using Toolset = std::map<std::string, Tool, std::less<>>;

// One entry of a chat's `tools`, in OpenAI's form or without its wrapper.
struct ToolDeclaration {
  explicit ToolDeclaration(const Json& entry);

  std::string name;                  // empty if it has none
  const Json* parameters = nullptr;  // a schema
  bool is_strict = false;
};

// Throws kInvalidArgument if a name is missing or unfit. Of two tools with one name, the first counts.
Toolset read_toolset(const Json& tools);

}  // namespace braid
