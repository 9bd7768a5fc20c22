#include "base/json_fields.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "base/error.h"
#include "base/json.h"

namespace braid {
namespace {

std::string field_name(std::string_view key, std::string_view within) {
  return fmt::format("{}{}{}", within, within.empty() ? "" : ".", key);
}

template <class Predicate>
const Json* typed_member(const Json& object, std::string_view key, std::string_view within, Predicate has_type,
                         std::string_view type) {
  const Json* value = find_member(object, key);
  if (value != nullptr && !std::invoke(has_type, *value))
    fail_field(field_name(key, within), "must be {}, found {}", type, describe(*value));
  return value;
}

}  // namespace

bool is_whole(const Json& value) { return value.is_number() && value.get<double>() == std::floor(value.get<double>()); }

std::optional<bool> read_flag(const Json& object, std::string_view key, std::string_view within) {
  const Json* value = typed_member(object, key, within, &Json::is_boolean, "true or false");
  return value == nullptr ? std::nullopt : std::optional(value->get<bool>());
}

std::optional<int> read_integer(const Json& object, std::string_view key, std::string_view within) {
  const Json* value = typed_member(object, key, within, is_whole, "a whole number");
  if (value == nullptr) return std::nullopt;
  return static_cast<int>(
      std::clamp<double>(value->get<double>(), std::numeric_limits<int>::min(), std::numeric_limits<int>::max()));
}

std::optional<float> read_number(const Json& object, std::string_view key, std::string_view within) {
  const Json* value = typed_member(object, key, within, &Json::is_number, "a number");
  return value == nullptr ? std::nullopt : std::optional(value->get<float>());
}

std::optional<std::string> read_text(const Json& object, std::string_view key, std::string_view within) {
  const Json* value = typed_member(object, key, within, &Json::is_string, "a string");
  return value == nullptr ? std::nullopt : std::optional(value->get<std::string>());
}

const Json* read_object(const Json& object, std::string_view key, std::string_view within) {
  return typed_member(object, key, within, &Json::is_object, "an object");
}

std::span<const Json> read_list(const Json& object, std::string_view key, std::string_view within) {
  const Json* value = typed_member(object, key, within, &Json::is_array, "a list");
  return value == nullptr ? std::span<const Json>() : value->get_ref<const Json::array_t&>();
}

const std::string& required_text(const Json& object, std::string_view key, std::string_view within) {
  if (!object.is_object()) fail_field(within, "must be an object, found {}", describe(object));
  const Json* value = typed_member(object, key, within, &Json::is_string, "a string");
  if (value == nullptr) fail_field(field_name(key, within), "is required");
  return value->get_ref<const std::string&>();
}

}  // namespace braid
