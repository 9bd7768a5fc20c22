#include "api/responses/tools.h"

#include "api/foreign_chat.h"
#include "base/error.h"
#include "base/json_fields.h"

namespace braid::api {
namespace {

struct Declared {
  const Json* tool;
  ResponseTools::Origin origin;
  std::string field;
};

void collect(const Json& owner, const std::string& space, const std::string& within, std::vector<Declared>& found) {
  const std::span<const Json> tools = read_list(owner, "tools", within);
  for (const Json& entry : tools) {
    const std::string field = fmt::format("{}{}tools[{}]", within, within.empty() ? "" : ".", &entry - tools.data());
    const std::string& type = required_text(entry, "type", field);
    const Json* nested = read_object(entry, "function", field);
    const Json& tool = nested != nullptr ? *nested : entry;
    if (type == "namespace" && within.empty()) {
      collect(entry, required_text(entry, "name", field), field, found);
    } else if (type == "function" || type == "custom") {
      found.push_back({&tool, {space, required_text(tool, "name", field), type == "custom"}, field});
    } else {
      skip_hosted_tool(type);
    }
  }
}

std::string qualified(const ResponseTools::Origin& origin, const char* seam) {
  return origin.space + (origin.space.ends_with("__") && *seam == '_' ? "" : seam) + origin.name;
}

}  // namespace

ResponseTools::ResponseTools(const Json& body) {
  std::vector<Declared> declared;
  collect(body, "", "", declared);
  std::map<std::string, int> uses;
  for (const Declared& each : declared) ++uses[each.origin.name];
  for (const auto& [tool, origin, field] : declared)
    add(*tool, origin, origin.space.empty() || uses[origin.name] == 1 ? origin.name : qualified(origin, "__"), field);
  // The rest of the prompt may speak of a tool by its long name.
  for (const Declared& each : declared) {
    if (each.origin.space.empty()) continue;
    for (const char* seam : {"__", "."}) origins_.emplace(qualified(each.origin, seam), each.origin);
  }
}

void ResponseTools::add(const Json& tool, const Origin& origin, const std::string& function, const std::string& field) {
  origins_.emplace(function, origin);
  function_names_.emplace(std::pair(origin.space, origin.name), function);
  Json parameters;
  if (origin.is_custom) {
    Json input{{"type", "string"}};
    const Json* format = read_object(tool, "format", field);
    if (const auto grammar = format == nullptr ? std::nullopt : read_text(*format, "definition", field + ".format"))
      input["description"] = "Text in this grammar:\n" + *grammar;
    parameters = {{"type", "object"}, {"properties", {{"input", std::move(input)}}}, {"required", {"input"}}};
  }
  functions_.push_back(function_tool(function, tool, origin.is_custom ? &parameters : find_member(tool, "parameters")));
  if (origin.space.empty()) return;
  functions_.back()["function"]["description"] =
      fmt::format("[{}] {}", origin.space, read_text(tool, "description", field).value_or(""));
}

ResponseTools::Origin ResponseTools::origin_of(const std::string& function) const {
  const auto found = origins_.find(function);
  return found == origins_.end() ? Origin{.name = function} : found->second;
}

std::string ResponseTools::function_of(const std::string& space, const std::string& name) const {
  const auto found = function_names_.find({space, name});
  return found == function_names_.end() ? name : found->second;
}

}  // namespace braid::api
