#include "grammar/formats.h"

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "base/numbers.h"

namespace braid::formats {
namespace {

void check_members(const Json& value, int depth, std::string_view field) {
  if (!value.is_structured()) return;
  if (depth > kMaxSchemaDepth) fail_field(field, "has a schema that nests deeper than {} levels", kMaxSchemaDepth);
  if (const Json* regex = find_member(value, "pattern"); regex != nullptr && regex->is_string())
    check_pattern(regex->get_ref<const std::string&>(), field);
  if (const Json* keyed = find_member(value, "patternProperties"); keyed != nullptr && keyed->is_object()) {
    for (const auto& entry : keyed->get_ref<const Json::object_t&>()) check_pattern(entry.first, field);
  }
  for (const Json& member : value) check_members(member, depth + 1, field);
}

}  // namespace

Json literal(std::string_view text) { return {{"type", "const_string"}, {"value", text}}; }
Json sequence(Json elements) { return {{"type", "sequence"}, {"elements", std::move(elements)}}; }
Json choice(Json elements) { return {{"type", "or"}, {"elements", std::move(elements)}}; }
Json maybe(Json content) { return {{"type", "optional"}, {"content", std::move(content)}}; }
Json any_number_of(Json content) { return {{"type", "star"}, {"content", std::move(content)}}; }
Json pattern(std::string_view regex) { return {{"type", "regex"}, {"pattern", regex}}; }

Json text_without(std::string_view excluded, std::optional<int> max_characters) {
  Json format{{"type", "any_text"}, {"excludes", Json::array({excluded})}};
  if (max_characters) format["max_chars"] = *max_characters;
  return format;
}

Json json_value(const Json& schema, bool as_tags) {
  return {{"type", "json_schema"},
          {"json_schema", schema},
          {"style", as_tags ? "qwen_xml" : "json"},
          {"max_whitespace_cnt", kMaxSpaceRun}};
}

void check_pattern(std::string_view regex, std::string_view field) {
  if (regex.size() > kMaxPatternBytes)
    fail_field(field, "has a pattern of {}, and the limit is {}", format_bytes(regex.size()),
               format_bytes(kMaxPatternBytes));
  // XGrammar would ignore it.
  if (contains(regex, "(?=") || contains(regex, "(?!"))
    fail_field(field, "has a pattern with a lookahead, which cannot be enforced");
  int depth = 0;
  for (std::size_t at = 0; at < regex.size(); at += regex[at] == '\\' ? 2 : 1) {
    depth = std::max(0, depth + (regex[at] == '(') - (regex[at] == ')'));
    if (depth > kMaxSchemaDepth) fail_field(field, "has a pattern that nests deeper than {} groups", kMaxSchemaDepth);
  }
}

void check_schema(const Json& schema, std::string_view field) {
  if (!schema.is_object() && !schema.is_boolean())
    fail_field(field, "needs a schema that is an object, found {}", describe(schema));
  if (const std::size_t bytes = dump_json(schema).size(); bytes > kMaxSchemaBytes)
    fail_field(field, "has {} of schema, and the limit is {}", format_bytes(bytes), format_bytes(kMaxSchemaBytes));
  check_members(schema, 1, field);
}

}  // namespace braid::formats
