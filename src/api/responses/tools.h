// The Responses API's kinds of tool, as the plain functions that a model knows, and back.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "base/json.h"

namespace braid::api {

class ResponseTools {
 public:
  struct Origin {
    std::string space;  // its namespace, or empty
    std::string name;
    bool is_custom = false;  // it takes one string, which the model gives as `input`
  };

  // Throws kInvalidArgument. A tool in a namespace keeps its own name, unless another has that too.
  explicit ResponseTools(const Json& body);

  Json take_functions() { return std::move(functions_); }
  // Both also take a tool that was never declared.
  Origin origin_of(const std::string& function) const;
  std::string function_of(const std::string& space, const std::string& name) const;

 private:
  void add(const Json& tool, const Origin& origin, const std::string& function, const std::string& field);

  Json functions_ = Json::array();
  std::map<std::string, Origin> origins_;
  std::map<std::pair<std::string, std::string>, std::string> function_names_;
};

}  // namespace braid::api
