#include "grammar/plain_schema.h"

#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/numbers.h"
#include "grammar/definitions.h"
#include "grammar/formats.h"
#include "text/reply/schema.h"

namespace braid {
namespace {

constexpr std::size_t kMaxExpandedBytes = 16 * kMaxSchemaBytes, kMaxDefinitions = 1024, kMaxProperties = 1024;
constexpr int kMaxDepth = 32;

using Words = std::set<std::string, std::less<>>;
const Words kOfSchemas{"items", "additionalProperties", "propertyNames"}, kOfLists{"anyOf", "oneOf", "prefixItems"},
    kOfTables{"properties", "patternProperties"},
    kLowerBounds{"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"},
    kUpperBounds{"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"},
    kOthers{"type", "enum", "const", "required", "pattern", "format", "multipleOf"},
    kUnenforceable{"not", "if", "uniqueItems", "contains", "dependentRequired", "dependentSchemas", "dependencies"};

bool is_kept(std::string_view key) {
  return std::ranges::any_of(std::array{&kOfSchemas, &kOfLists, &kOfTables, &kLowerBounds, &kUpperBounds, &kOthers},
                             [&](const Words* words) { return words->contains(key); });
}

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::kInvalidArgument, format, std::forward<Args>(args)...);
}

Json both(const Json& first, const Json& second) { return {{"allOf", Json::array({first, second})}}; }

Json common(const Json& first, const Json& second, bool are_types) {
  std::set<Json> allowed(second.begin(), second.end());
  Json shared = Json::array();
  for (const Json& value : first) {
    if (allowed.contains(value)) shared.push_back(value);
    if (are_types &&
        ((value == "number" && allowed.contains("integer")) || (value == "integer" && allowed.contains("number"))))
      shared.push_back("integer");
  }
  if (shared.empty()) refuse("no value fits all of an 'allOf'");
  return are_types && shared.size() == 1 ? shared[0] : shared;
}

class Rewriter {
 public:
  Rewriter(const Json& root, bool is_strict, SchemaBudget& budget)
      : root_(root), reader_(root), is_strict_(is_strict), budget_(budget) {}

  Json run() {
    return definitions_.attach_to(rewrite(root_, 1), [this](const Json& target) { return rewrite(target, 1); });
  }

 private:
  const Json& follow(const Json& schema) const {
    const Json* target = reader_.follow(required_text(schema, "$ref"));
    if (target == nullptr) refuse("the '$ref' {} leads nowhere", describe(schema["$ref"]));
    return *target;
  }

  // Its `$ref`, if it says nothing else. Such a schema is not expanded, so it may lead back to itself.
  const Json* bare_reference(const Json& schema) const {
    const auto& members = schema.get_ref<const Json::object_t&>();
    if (std::ranges::any_of(
            members, [](const auto& entry) { return is_kept(entry.first) || kUnenforceable.contains(entry.first); }))
      return nullptr;
    const std::span<const Json> parts = read_list(schema, "allOf");
    if (find_member(schema, "$ref") != nullptr) return parts.empty() ? &follow(schema) : nullptr;
    return parts.size() == 1 && parts[0].is_object() ? bare_reference(parts[0]) : nullptr;
  }

  Json rewrite(const Json& schema, int depth) {
    if (schema.is_boolean()) return schema;
    if (!schema.is_object()) refuse("a schema must be an object, found {}", describe(schema));
    if (const Json* target = bare_reference(schema)) {
      const std::string reference = definitions_.refer_to(*target);
      if (definitions_.size() > kMaxDefinitions) refuse("a schema may use {} definitions", kMaxDefinitions);
      return {{"$ref", reference}};
    }
    Json flat = Json::object();
    gather(schema, flat, depth);
    distribute(flat);
    declare_required(flat);
    if (flat.contains("minItems") && !flat.contains("items")) flat["items"] = true;
    for (auto& [key, value] : flat.get_ref<Json::object_t&>()) {
      if (key == "pattern" && value.is_string()) formats::check_pattern(value.get<std::string>());
      if (kOfSchemas.contains(key)) value = rewrite(value, depth + 1);
      if (!kOfLists.contains(key) && !kOfTables.contains(key)) continue;
      if (kOfLists.contains(key) ? !value.is_array() : !value.is_object())
        refuse("'{}' cannot be {}", key, describe(value));
      for (const auto& entry : value.items()) {
        if (key == "patternProperties") formats::check_pattern(entry.key());
        entry.value() = rewrite(entry.value(), depth + 1);
      }
    }
    return flat;
  }

  // Adds all that `schema` demands to `flat`.
  void gather(const Json& schema, Json& flat, int depth) {
    if (depth > kMaxDepth) refuse("a schema may nest {} levels", kMaxDepth);
    if (schema == true) return;
    if (!schema.is_object()) refuse("a part of an 'allOf' must be an object, found {}", describe(schema));
    budget_.spend(schema.size());
    if (find_member(schema, "$ref") != nullptr) gather(follow(schema), flat, depth + 1);
    for (const Json& part : read_list(schema, "allOf")) gather(part, flat, depth + 1);
    for (const auto& [key, value] : schema.get_ref<const Json::object_t&>()) {
      if (is_strict_ && kUnenforceable.contains(key) && value != false)
        refuse("'{}' is not supported in a strict schema", key);
      if (!is_kept(key) || (value.is_null() && key != "const")) continue;
      if (key == "properties" && value.size() > kMaxProperties)
        refuse("an object may have {} properties", kMaxProperties);
      budget_.spend(value);
      if (!flat.contains(key)) {
        flat[key] = value;
      } else if (flat[key] != value) {
        merge(key, flat[key], value);
      }
    }
  }

  void merge(const std::string& key, Json& own, const Json& other) const {
    if (kLowerBounds.contains(key) || kUpperBounds.contains(key)) {
      own = kLowerBounds.contains(key) ? std::max(own, other) : std::min(own, other);
    } else if (key == "type" || key == "enum") {
      own = common(own, other, key == "type");
    } else if (kOfSchemas.contains(key)) {
      own = own == false || other == false ? Json(false) : both(own, other);
    } else if (key == "required" && own.is_array() && other.is_array()) {
      own.insert(own.end(), other.begin(), other.end());
    } else if (key == "properties" && own.is_object() && other.is_object()) {
      for (const auto& [name, schema] : other.get_ref<const Json::object_t&>()) {
        Json merged = own.contains(name) ? both(own[name], schema) : schema;
        own[name] = std::move(merged);
      }
    } else if (is_strict_) {
      refuse("two values of '{}' that must both hold are not supported in a strict schema", key);
    }
  }

  // What stands beside a choice moves into each of its branches.
  void distribute(Json& flat) {
    const char* const key = flat.contains("anyOf") ? "anyOf" : "oneOf";
    if (flat.size() == 1 || read_list(flat, key).empty()) return;
    Json branches = std::move(flat[key]);
    flat.erase(key);
    for (Json& branch : branches) budget_.spend(branch = both(flat, branch));
    flat = {{key, std::move(branches)}};
  }

  static void declare_required(Json& flat) {
    const std::span<const Json> listed = read_list(flat, "required");
    if (listed.size() > kMaxProperties) refuse("an object may have {} properties", kMaxProperties);
    const std::vector<Json> names(listed.begin(), listed.end());
    for (const Json& name : names) {
      const Json *properties = read_object(flat, "properties"), *others = find_member(flat, "additionalProperties");
      if (!name.is_string()) refuse("'required' must hold strings, found {}", describe(name));
      if (properties != nullptr && properties->contains(name.get<std::string>())) continue;
      Json schema = others != nullptr && others->is_object() ? *others : Json::object();
      flat["properties"][name.get<std::string>()] = std::move(schema);
    }
  }

  const Json& root_;
  SchemaReader reader_;
  bool is_strict_;
  SchemaBudget& budget_;
  Definitions definitions_;
};

}  // namespace

void SchemaBudget::spend(const Json& made) {
  constexpr std::size_t kNodeBytes = 32;
  bytes_ += kNodeBytes + dump_json(made).size();
  if (bytes_ > kMaxExpandedBytes) refuse("the schemas expand to more than {}", format_bytes(kMaxExpandedBytes));
}

Json plain_schema(const Json& schema, bool is_strict, SchemaBudget& budget) {
  if (const std::size_t bytes = dump_json(schema).size(); bytes > kMaxSchemaBytes)
    refuse("a schema may have {}, found {}", format_bytes(kMaxSchemaBytes), format_bytes(bytes));
  return Rewriter(schema, is_strict, budget).run();
}

}  // namespace braid
