#include "grammar/tag_arguments.h"

#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "grammar/definitions.h"
#include "grammar/formats.h"
#include "text/reply/schema.h"
#include "text/reply/toolset.h"

namespace braid {
namespace {

using namespace formats;

constexpr std::string_view kValueClose = "</parameter>", kValueEnd = "</parameter>\n";

constexpr int kOneLineCharacters = 256;

void redirect(Json& value, const SchemaReader& reader, Definitions& definitions) {
  if (!value.is_structured()) return;
  for (Json& member : value) redirect(member, reader, definitions);
  const Json* reference = find_member(value, "$ref");
  const Json* target =
      reference != nullptr && reference->is_string() ? reader.follow(reference->get<std::string>()) : nullptr;
  if (target != nullptr) value["$ref"] = definitions.refer_to(*target);
}

// A value's schema is compiled alone, so what it refers to travels with it.
Json bundle(Json schema, const SchemaReader& reader) {
  Definitions definitions;
  const auto redirected = [&](Json own) {
    redirect(own, reader, definitions);
    return own;
  };
  return definitions.attach_to(redirected(std::move(schema)), redirected);
}

// Each value's grammar ends with its line.
Json line(Json value) { return sequence({std::move(value), literal("\n")}); }

Json bare_string(const Json& schema) {
  if (const std::optional<std::string> regex = read_text(schema, "pattern")) return line(pattern(*regex));
  static const std::set<std::string> kFormats{"date", "date-time", "duration", "email", "hostname",
                                              "ipv4", "ipv6",      "time",     "uri",   "uuid"};
  if (const auto format = read_text(schema, "format"); format && kFormats.contains(*format))
    return line(json_value({{"type", "string"}, {"format", *format}}, true));
  const int fewest = std::max(read_integer(schema, "minLength").value_or(0), 0);
  const std::optional<int> most = read_integer(schema, "maxLength");
  // XGrammar counts quickly only where a byte outside the class follows. Any other way takes seconds to compile.
  if (most && *most <= kOneLineCharacters) return pattern(fmt::format(R"([^\n]{{{},{}}}\n)", fewest, *most));
  Json rest = line(text_without(kValueClose, most ? std::optional(std::max(*most - fewest, 0)) : std::nullopt));
  return fewest == 0 ? rest : sequence({pattern(fmt::format(R"([\s\S][^<]{{{}}})", fewest - 1)), std::move(rest)});
}

// Qwen3.5's template writes True and None, so its models do.
void add_literal(const Json& value, Json& choices) {
  choices.push_back(literal((value.is_string() ? value.get<std::string>() : dump_json(value)) + "\n"));
  if (value.is_boolean() || value.is_null())
    choices.push_back(literal(value.is_null() ? "None\n" : value == true ? "True\n" : "False\n"));
}

void add_choices(const Json& schema, const SchemaReader& reader, Json& choices) {
  if (schema.is_object() && schema.contains("const")) return add_literal(schema["const"], choices);
  if (const std::span<const Json> values = read_list(schema, "enum"); !values.empty()) {
    for (const Json& value : values) {
      if ((own_types(schema) & type_of_value(value)) != 0) add_literal(value, choices);
    }
    return;
  }
  unsigned types = own_types(schema);
  if (types == kAnyType && find_member(schema, "properties") != nullptr) types = kObjectType;
  if (types == kAnyType) return choices.push_back(line(text_without(kValueClose)));
  if ((types & kStringType) != 0) choices.push_back(bare_string(schema));
  if ((types & kNullType) != 0) add_literal(nullptr, choices);
  if ((types & kBooleanType) != 0) {
    for (const bool value : {true, false}) add_literal(value, choices);
  }
  const auto add_typed = [&](const char* name) {
    Json narrowed = schema;
    narrowed["type"] = name;
    choices.push_back(line(json_value(bundle(std::move(narrowed), reader))));
  };
  if ((types & (kNumberType | kIntegerType)) != 0) add_typed((types & kNumberType) != 0 ? "number" : "integer");
  if ((types & kArrayType) != 0) add_typed("array");
  if ((types & kObjectType) != 0) add_typed("object");
}

Json parameter(const std::string& name, const Json& schema, const SchemaReader& reader, SchemaBudget& budget) {
  const std::vector<const Json*> alternatives = reader.alternatives(schema);
  if (!is_tool_name(name)) fail(ErrorKind::kInvalidArgument, "\"{}\" cannot be a parameter's name", printable(name));
  if (alternatives.empty())
    fail(ErrorKind::kInvalidArgument, "the parameter \"{}\" has no alternative, or too many", printable(name));
  Json choices = Json::array();
  for (const Json* alternative : alternatives) {
    const std::size_t first = choices.size();
    add_choices(*alternative, reader, choices);
    for (std::size_t index = first; index < choices.size(); ++index) budget.spend(choices[index]);
  }
  return sequence({literal(fmt::format("<parameter={}>\n", name)), choice(std::move(choices)), literal(kValueEnd)});
}

// The required ones come in their order, and the others anywhere, so that a model which starts late loses none.
Json parameters(const Json& object, const SchemaReader& reader, SchemaBudget& budget) {
  const Json *properties = read_object(object, "properties"), *others = find_member(object, "additionalProperties");
  const bool is_open = others != nullptr ? *others != false : properties == nullptr;
  if (properties == nullptr || properties->empty()) return is_open ? any_tag_arguments() : literal("");
  const std::span<const Json> names = read_list(object, "required");
  const std::set<Json> required(names.begin(), names.end());
  Json needed = Json::array(), optional = Json::array();
  for (const auto& [name, schema] : properties->get_ref<const Json::object_t&>()) {
    if (schema != false)
      (required.contains(name) ? needed : optional).push_back(parameter(name, schema, reader, budget));
  }
  const Json gap = optional.empty() ? literal("") : up_to(optional.size(), choice(optional));
  Json elements = Json::array({gap});
  for (Json& own : needed) {
    budget.spend(gap);
    elements.push_back(std::move(own));
    elements.push_back(gap);
  }
  return sequence(std::move(elements));
}

}  // namespace

Json tag_arguments(const Json& schema, SchemaBudget& budget) {
  const SchemaReader reader(schema);
  const std::vector<const Json*> objects = reader.alternatives(schema);
  if (objects.empty()) fail(ErrorKind::kInvalidArgument, "the parameters have no alternative, or too many");
  Json choices = Json::array();
  for (const Json* object : objects) choices.push_back(parameters(*object, reader, budget));
  return choice(std::move(choices));
}

Json any_tag_arguments() {
  return any_number_of(sequence({literal("<parameter="), pattern("[A-Za-z0-9_$@.:-]{1,64}"), literal(">\n"),
                                 line(text_without(kValueClose)), literal(kValueEnd)}));
}

}  // namespace braid
