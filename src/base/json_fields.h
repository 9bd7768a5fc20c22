// Typed members of a request's JSON object. Null means absent. A wrong type throws kInvalidArgument, with the field.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace braid {

// Some clients write every number with a fraction.
bool is_whole(const Json& value);

// `within` names the object, for the message: "input[2]".
std::optional<bool> read_flag(const Json& object, std::string_view key, std::string_view within = {});
// Beyond int, the nearest int.
std::optional<int> read_integer(const Json& object, std::string_view key, std::string_view within = {});
std::optional<float> read_number(const Json& object, std::string_view key, std::string_view within = {});
std::optional<std::string> read_text(const Json& object, std::string_view key, std::string_view within = {});
const Json* read_object(const Json& object, std::string_view key, std::string_view within = {});
// Empty if it is absent.
std::span<const Json> read_list(const Json& object, std::string_view key, std::string_view within = {});

// Also throws if it is absent, or if `object` is no object.
const std::string& required_text(const Json& object, std::string_view key, std::string_view within = {});

}  // namespace braid
