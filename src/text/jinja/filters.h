// Jinja's filters and tests, with transformers' `tojson`.
#pragma once

#include "text/jinja/value.h"

namespace braid::jinja {

// Both raise if there is none of that name.
Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

}  // namespace braid::jinja
