#include "text/reply/toolset.h"

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "text/reply/schema.h"

namespace braid {
namespace {

void read_parameters(const Json& parameters, Tool& tool) {
  const SchemaReader reader(parameters);
  std::vector<const Json*> objects = reader.alternatives(parameters);
  if (objects.empty() || objects.front() != &parameters) objects.push_back(&parameters);
  for (const Json* object : objects) {
    const Json* properties = find_member(*object, "properties");
    if (properties == nullptr || !properties->is_object()) continue;
    for (const auto& [name, schema] : properties->get_ref<const Json::object_t&>())
      tool.parameter_types[name] |= reader.types(schema);
  }
  for (const Json* object : objects) {
    const Json* required = find_member(*object, "required");
    if (required == nullptr || !required->is_array()) continue;
    for (const Json& name : *required) {
      if (name.is_string()) tool.parameter_types.emplace(name.get<std::string>(), kAnyType);
    }
  }
}

}  // namespace

bool is_tool_name(std::string_view name) {
  const auto is_unfit = [](unsigned char byte) { return byte < ' ' || byte == '<' || byte == '>'; };
  return !name.empty() && name.size() <= kMaxToolNameBytes && trimmed(name) == name &&
         std::ranges::none_of(name, is_unfit);
}

ToolDeclaration::ToolDeclaration(const Json& entry) {
  const Json* wrapped = find_member(entry, "function");
  const Json& function = wrapped != nullptr ? *wrapped : entry;
  const Json *given = find_member(function, "name"), *strict = find_member(function, "strict");
  if (given != nullptr && given->is_string()) name = given->get<std::string>();
  parameters = find_member(function, "parameters");
  is_strict = strict != nullptr && *strict == true;
}

Toolset read_toolset(const Json& tools) {
  Toolset toolset;
  for (std::size_t index = 0; index < tools.size(); ++index) {
    const ToolDeclaration declared(tools[index]);
    if (!is_tool_name(declared.name)) {
      fail_field(fmt::format("tools[{}]", index),
                 "must be a function whose name has 1 to {} bytes, on one line, without < or > or a space at either "
                 "end, found \"{}\"",
                 kMaxToolNameBytes, printable(declared.name));
    }
    const auto [entry, is_new] = toolset.try_emplace(declared.name, Tool{.is_strict = declared.is_strict});
    if (is_new && declared.parameters != nullptr) read_parameters(*declared.parameters, entry->second);
  }
  return toolset;
}

}  // namespace braid
