#include "text/jinja/filters.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "text/jinja/failure.h"
#include "text/jinja/methods.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace braid::jinja {
namespace {

using Subject = const Value&;
using Given = const Arguments&;
constexpr std::size_t kByNameOnly = -1;

// `path` is a key, or names with dots. If it is not given, the item itself.
Value follow(Value item, const Value& path) {
  if (path.is_undefined() || path.is_none()) return item;
  if (path.text() == nullptr) return get_item(item, path);
  for (const Value& part : call_method(path, "split", {{Text(".")}}).items()) {
    item = get_item(item, call_method(part, "isdigit").truthy() ? apply_filter("int", part, {}) : part);
  }
  return item;
}

// What an item is sorted by. `first` is the place of the argument `case_sensitive`, and `attribute` follows it.
Value sort_key(const Value& item, Given given, std::size_t first) {
  const Value key = follow(item, given.get(first + 1, "attribute"));
  return key.text() != nullptr && !given.get(first, "case_sensitive").truthy() ? call_method(key, "lower") : key;
}

template <class Key>
Values sorted(Values items, bool descending, const Key& key_of) {
  std::ranges::stable_sort(items, [&](const Value& left, const Value& right) {
    const std::partial_ordering order = key_of(left).compare(key_of(right));
    return descending ? order > 0 : order < 0;
  });
  return items;
}

Value sort(Subject subject, Given given) {
  return sorted(subject.items(), given.get(0, "reverse").truthy(),
                [&](Subject item) { return sort_key(item, given, 1); });
}

Value sort_dict(Subject subject, Given given) {
  const Integer column = given.get(1, "by") == Value(Text("value")) ? 1 : 0;
  const Arguments order{{given.get(0, "case_sensitive"), column}};
  return sorted(call_method(subject, "items").items(), given.get(2, "reverse").truthy(),
                [&](Subject item) { return sort_key(item, order, 0); });
}

template <bool kLargest>
Value extreme(Subject subject, Given given) {
  return get_item(sorted(subject.items(), kLargest, [&](Subject item) { return sort_key(item, given, 0); }),
                  Integer{0});
}

Value unique(Subject subject, Given given) {
  Dict seen;
  for (const Value& item : subject.items()) {
    if (seen.find(sort_key(item, given, 0)) == nullptr) seen.set(sort_key(item, given, 0), item);
  }
  return {call_method(std::move(seen), "values").items(), ListKind::kGenerator};
}

template <bool kKeeps, bool kByAttribute>
Value select(Subject subject, Given given) {
  const std::size_t first = kByAttribute ? 1 : 0;
  const Value test = given.get(first);
  Values kept;
  for (const Value& item : subject.truthy() ? subject.items() : Values()) {
    const Value tested = kByAttribute ? follow(item, given.get(0)) : item;
    const bool passes = test.is_undefined()
                            ? tested.truthy()
                            : apply_test(test.to_text().bytes(), tested, given.without_first(first + 1));
    if (passes == kKeeps) kept.push_back(item);
  }
  return {std::move(kept), ListKind::kGenerator};
}

Value map(Subject subject, Given given) {
  Values items = subject.truthy() ? subject.items() : Values();
  for (Value& item : items) {
    if (!given.positional.empty()) {
      item = apply_filter(given.positional[0].to_text().bytes(), item, given.without_first(1));
      continue;
    }
    item = follow(item, given.get(kByNameOnly, "attribute"));
    if (item.is_undefined()) item = given.get_or(kByNameOnly, "default", item);
  }
  return {std::move(items), ListKind::kGenerator};
}

Value join(Subject subject, Given given) {
  Values parts = subject.items();
  for (Value& part : parts) part = str(follow(part, given.get(1, "attribute")));
  return call_method(str(given.get(0, "d")), "join", {Values(1, std::move(parts))});
}

Value sum(Subject subject, Given given) {
  Value total = given.get_or(1, "start", Integer{0});
  for (const Value& item : subject.items())
    total = apply_arithmetic("+", total, follow(item, given.get(0, "attribute")));
  return total;
}

Text indentation(const Value& width) {
  return width.text() != nullptr ? *width.text() : str(apply_arithmetic("*", Text(" "), width));
}

Value indent(Subject subject, Given given) {
  const Text margin = indentation(given.get_or(0, "width", Integer{4}));
  const Values lines = call_method(Text(subject.to_text()) += "\n", "splitlines").items();
  Text result;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.data();
    if (!is_first) result += "\n";
    if (is_first ? given.get(1, "first").truthy() : line.truthy() || given.get(2, "blank").truthy()) result += margin;
    result += *line.text();
  }
  return result;
}

Value dump(Subject subject, Given given) {
  JsonStyle style{given.get(0, "ensure_ascii").truthy(), given.get(3, "sort_keys").truthy()};
  if (const Value width = given.get_or(1, "indent", nullptr); !width.is_none()) {
    style.indent = indentation(width).bytes();
    style.item_separator = ",";
  }
  if (const Value separators = given.get(2, "separators"); separators.truthy()) {
    style.item_separator = get_item(separators, Integer{0}).to_text().bytes();
    style.key_separator = get_item(separators, Integer{1}).to_text().bytes();
  }
  return to_json(subject, style);
}

Value escape(Subject subject, Given /*given*/) {
  Value text = str(subject);
  for (const auto& [mark, entity] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&#34;"}, {"'", "&#39;"}}) {
    text = call_method(text, "replace", {{Text(mark), Text(entity)}});
  }
  return text;
}

Value to_float(Subject subject, Given given) {
  if (subject.is_number() || subject.is_undefined()) return subject.to_float();
  const std::string digits = subject.text() != nullptr ? subject.text()->stripped(true, true).bytes() : "";
  double number = 0;
  const auto [rest, error] =
      std::from_chars(digits.data() + (digits.starts_with('+') ? 1 : 0), digits.data() + digits.size(), number);
  return error == std::errc() && *rest == '\0' ? Value(number) : given.get_or(0, "default", 0.0);
}

Value to_integer(Subject subject, Given given) {
  if (subject.is_integer()) return subject.to_integer();
  const double number = to_float(subject, {{std::nan("")}}).to_float();
  return std::abs(number) < 0x1p100 ? Value(static_cast<Integer>(number)) : given.get_or(0, "default", Integer{0});
}

Value round(Subject subject, Given given) {
  const std::string method = given.get_or(1, "method", Text("common")).to_text().bytes();
  if (subject.is_integer() && method == "common") return subject;
  const double unit = std::pow(10.0, given.get_or(0, "precision", Integer{0}).to_float()),
               scaled = subject.to_float() * unit;
  return (method == "ceil"    ? std::ceil(scaled)
          : method == "floor" ? std::floor(scaled)
                              : std::nearbyint(scaled)) /
         unit;
}

Value with_default(Subject subject, Given given) {
  if (!subject.is_undefined() && (subject.truthy() || !given.get(1, "boolean").truthy())) return subject;
  const Value fallback = given.get(0, "default_value");
  return fallback.is_undefined() && given.positional.empty() ? Text() : fallback;
}

Value length(Subject subject, Given /*given*/) { return Integer(subject.length()); }
Value to_string(Subject subject, Given /*given*/) { return subject.text() != nullptr ? subject : str(subject); }

const auto& filters() {
  static const std::unordered_map<std::string_view, Value (*)(Subject, Given)> kFilters{
      {"abs", [](Subject number,
                 Given) { return number.to_float() < 0 ? apply_arithmetic("-", Integer{0}, number) : number; }},
      {"count", length},
      {"d", with_default},
      {"default", with_default},
      {"dictsort", sort_dict},
      {"e", escape},
      {"escape", escape},
      {"first", [](Subject items, Given) { return get_item(items.items(), Integer{0}); }},
      {"float", to_float},
      {"format", [](Subject pattern, Given given) -> Value { return format_percent(str(pattern), given.positional); }},
      {"indent", indent},
      {"int", to_integer},
      {"items",
       [](Subject dict, Given) -> Value { return dict.is_undefined() ? Values() : call_method(dict, "items"); }},
      {"join", join},
      {"last", [](Subject items, Given) { return get_item(items.items(), Integer{-1}); }},
      {"length", length},
      {"list", [](Subject items, Given) -> Value { return items.items(); }},
      {"map", map},
      {"max", extreme<true>},
      {"min", extreme<false>},
      {"reject", select<false, false>},
      {"rejectattr", select<false, true>},
      {"replace",
       [](Subject text, Given given) {
         return call_method(str(text), "replace",
                            {{str(given.get(0, "old")), str(given.get(1, "new")), given.get(2, "count")}});
       }},
      {"reverse",
       [](Subject all, Given) { return get_slice(all.text() != nullptr ? all : all.items(), {}, {}, Integer{-1}); }},
      {"round", round},
      {"safe", to_string},
      {"select", select<true, false>},
      {"selectattr", select<true, true>},
      {"sort", sort},
      {"string", to_string},
      {"sum", sum},
      {"tojson", dump},
      {"trim", [](Subject text, Given given) { return call_method(to_string(text, {}), "strip", given); }},
      {"unique", unique},
  };
  return kFilters;
}

}  // namespace

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "title")
    return call_method(str(subject), name);
  const auto found = filters().find(name);
  if (found == filters().end()) raise("there is no filter '{}'", printable(name));
  return found->second(subject, arguments);
}

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  static const std::unordered_map<std::string_view, std::string_view> kComparisons{
      {"eq", "=="},      {"equalto", "=="}, {"==", "=="}, {"ne", "!="}, {"!=", "!="}, {"lt", "<"},
      {"lessthan", "<"}, {"<", "<"},        {"le", "<="}, {"<=", "<="}, {"gt", ">"},  {"greaterthan", ">"},
      {">", ">"},        {"ge", ">="},      {">=", ">="}, {"in", "in"}};
  const bool is_container = subject.text() != nullptr || subject.list() != nullptr || subject.dict() != nullptr;
  if (name == "defined" || name == "undefined") return subject.is_undefined() == (name == "undefined");
  if (name == "none") return subject.is_none();
  if (name == "string") return subject.text() != nullptr;
  if (name == "mapping") return subject.dict() != nullptr;
  if (name == "iterable" || name == "sequence") return is_container || subject.is_undefined();
  if (name == "boolean") return subject.is_bool();
  if (name == "true" || name == "false") return subject.is_bool() && subject.truthy() == (name == "true");
  if (name == "number") return subject.is_number();
  if (name == "integer") return subject.is_integer() && !subject.is_bool();
  if (name == "float") return subject.is_float();
  if (name == "callable") return subject.callable() != nullptr;
  if (name == "odd" || name == "even") return apply_arithmetic("%", subject, Integer{2}).truthy() == (name == "odd");
  if (name == "divisibleby") return !apply_arithmetic("%", subject, arguments.get(0)).truthy();
  if (name == "sameas") return subject.is_bool() == arguments.get(0).is_bool() && subject == arguments.get(0);
  if (name == "upper" || name == "lower") {
    const std::string text = str(subject).bytes();
    return to_upper(text) != to_lower(text) && text == (name == "upper" ? to_upper(text) : to_lower(text));
  }
  const auto found = kComparisons.find(name);
  if (found == kComparisons.end()) raise("there is no test '{}'", printable(name));
  return apply_comparison(found->second, subject, arguments.get(0));
}

}  // namespace braid::jinja
