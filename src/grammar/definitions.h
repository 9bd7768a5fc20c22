// Numbers the schemas that references lead to, and gathers them under one `$defs`.
#pragma once

#include <fmt/core.h>

#include <map>
#include <string>
#include <vector>

#include "base/json.h"

namespace braid {

class Definitions {
 public:
  std::size_t size() const { return targets_.size(); }

  // The new value for a `$ref` to `target`, which outlives it.
  std::string refer_to(const Json& target) {
    const auto [place, is_new] = places_.emplace(&target, targets_.size());
    if (is_new) targets_.push_back(&target);
    return fmt::format("#/$defs/d{}", place->second);
  }

  // Adds `rewrite(target)` for each target to `root`. Rewriting one may refer to more.
  template <class Rewrite>
  Json attach_to(Json root, Rewrite rewrite) {
    Json table = Json::object();
    for (std::size_t index = 0; index < targets_.size(); ++index)
      table.get_ref<Json::object_t&>().emplace_back(fmt::format("d{}", index), rewrite(*targets_[index]));
    if (!table.empty()) root["$defs"] = std::move(table);
    return root;
  }

 private:
  std::vector<const Json*> targets_;
  std::map<const Json*, std::size_t> places_;
};

}  // namespace braid
