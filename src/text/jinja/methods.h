// The methods of Python's strings, lists and dictionaries that change nothing.
#pragma once

#include "text/jinja/value.h"

namespace braid::jinja {

// The method, bound to `object`. Undefined if it has none of that name.
Value find_method(const Value& object, std::string_view name);
// Raises if it has none.
Value call_method(const Value& object, std::string_view name, const Arguments& arguments = {});

}  // namespace braid::jinja
