// Values as text, the way Python writes them.
#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace braid::jinja {

Text str(const Value& value);
Text repr(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

// json.dumps.
Text to_json(const Value& value, const JsonStyle& style);

// `pattern % values`, for %s, %r, %d, %i, %f with a precision, and %%.
Text format_percent(const Text& pattern, const Values& values);
// `pattern.format(...)`, for fields with no format of their own.
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace braid::jinja
