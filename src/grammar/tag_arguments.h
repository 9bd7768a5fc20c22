// The grammar of a call's <parameter> tags.
#pragma once

#include "grammar/plain_schema.h"

namespace braid {

// XGrammar has one too, but it lets white space into strings and a bounded string run past its closing tag, so what
// the parser then reads could break the schema. This one has exactly the template's layout.
// `schema` is a plain one.
Json tag_arguments(const Json& schema, SchemaBudget& budget);
// Any names and values.
Json any_tag_arguments();

}  // namespace braid
