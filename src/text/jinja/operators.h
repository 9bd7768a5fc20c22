// Arithmetic, comparison, and looking inside a value.
#pragma once

#include "text/jinja/value.h"

namespace braid::jinja {

// + - * / // % ** ~
Value apply_arithmetic(std::string_view operation, const Value& left, const Value& right);
// == != < <= > >= in, "not in"
bool apply_comparison(std::string_view operation, const Value& left, const Value& right);

// `object.name` prefers a method to a key, and `object[key]` a key to a method. Both are undefined if there is neither.
Value get_attribute(const Value& object, const std::string& name);
Value get_item(const Value& object, const Value& key);
// A bound that is None or undefined is left out.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace braid::jinja
