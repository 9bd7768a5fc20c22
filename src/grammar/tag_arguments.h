// The grammar of a call's <parameter> tags.
#pragma once

#include "base/json_fwd.h"

namespace braid {

// XGrammar has one too, but it lets white space into strings and a bounded string run past its closing tag, so what
// the parser then reads could break the schema. This one has exactly the template's layout.
Json tag_arguments(const Json& schema);
// Any names and values.
Json any_tag_arguments();

}  // namespace braid
