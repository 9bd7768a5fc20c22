// Names the JSON type without its definition, which is slow to compile. Headers include this one.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace braid {

// Objects keep their keys in order, as chat templates need. Looking one up takes linear time.
using Json = nlohmann::ordered_json;

}  // namespace braid
