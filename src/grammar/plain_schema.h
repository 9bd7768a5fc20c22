// Rewrites a JSON Schema in the forms that XGrammar enforces. It would silently drop an `allOf`, whatever stands
// beside a `$ref` or an `anyOf`, and a required name that has no property.
#pragma once

#include <cstddef>

#include "base/json_fwd.h"

namespace braid {

inline constexpr std::size_t kMaxSchemaBytes = 512 << 10;
// Bounds what all the schemas of one request expand to, since a definition may be repeated wherever it is used.
class SchemaBudget {
 public:
  // Throws kInvalidArgument once it is spent.
  void spend(const Json& made);

 private:
  std::size_t bytes_ = 0;
};

// The result has no annotations and no `allOf`. A `$ref` or an `anyOf` stands alone, and each `$ref` leads to the
// root's `$defs`. What cannot be enforced is left out, or throws if `is_strict`. Throws kInvalidArgument.
Json plain_schema(const Json& schema, bool is_strict, SchemaBudget& budget);

}  // namespace braid
