#include "api/foreign_chat.h"

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"

namespace braid::api {

Json text_part(std::string_view text) { return {{"type", "text"}, {"text", text}}; }

Json function_tool(const std::string& name, const Json& declared, const Json* parameters) {
  Json function{{"name", name}};
  if (const Json* description = find_member(declared, "description")) function["description"] = *description;
  if (parameters != nullptr) function["parameters"] = *parameters;
  if (const Json* strict = find_member(declared, "strict"); strict != nullptr && *strict == true)
    function["strict"] = true;
  return {{"type", "function"}, {"function", std::move(function)}};
}

Json function_call(const std::string& id, const std::string& name, Json arguments) {
  return {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", std::move(arguments)}}}};
}

Json named_choice(const std::string& name) { return {{"type", "function"}, {"function", {{"name", name}}}}; }

void skip_hosted_tool(std::string_view type) {
  log(LogLevel::kInfo, "skipping a tool of the type {}, which braid cannot run", printable(type, 60));
}

}  // namespace braid::api
