// Parses a template's statements.
#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace braid::jinja {

// Returns a kBody. Throws kInvalidArgument, with the line.
Node parse(std::string_view source);

}  // namespace braid::jinja
