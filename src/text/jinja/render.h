// Runs a parsed template, in the environment that transformers gives to chat templates.
#pragma once

#include "text/jinja/syntax.h"

namespace braid::jinja {

// Throws kInvalidArgument, with the line. Time, memory and depth are bounded, whatever the template does.
Text render(const Node& body, const Dict& variables);

}  // namespace braid::jinja
