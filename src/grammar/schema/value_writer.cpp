#include "grammar/schema/value_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "grammar/syntax/regex.h"

namespace braid::grammar {
namespace {

constexpr unsigned kWordTypes = kNullType | kBooleanType;
// Words with one space between, which hold nothing that would end or quote a bare key.
constexpr std::string_view kBareKeys = R"([^\x00-\x20:,<>{}\[\]"']{1,32}( [^\x00-\x20:,<>{}\[\]"']{1,32}){0,3})";

bool lists_properties(const Shape& shape, bool counts_empty) {
  return std::ranges::any_of(shape.objects, [&](const Json* object) {
    const Json* properties = find_member(*object, "properties");
    return properties != nullptr && (counts_empty || !properties->empty());
  });
}

// Of null and the booleans, or of its listed values.
Shape with_listed_values(Shape shape) {
  static const std::array<Json, 3> kWords{nullptr, false, true};
  static const auto kSorted = std::make_shared<const Scalars>(Scalars{&kWords[0], &kWords[1], &kWords[2]});
  if (shape.values == nullptr) shape.values = kSorted;
  return shape;
}

// A whole number has no point, which the oldest drafts ask of an integer.
std::string plain_spelling(const Json& scalar) {
  if (!scalar.is_number_float() || exact_type(scalar) != kIntegerType) return dump_json(scalar);
  return fmt::format("{:.0f}", scalar.get<double>() + 0.0);
}

}  // namespace

ValueWriter::ValueWriter(Workshop& shop, const Json& root, ValueStyle style)
    : shop_(shop),
      terms_(shop.terms),
      finder_(shop, root, style.is_strict),
      style_(style),
      quotes_(style.has_python_spellings ? U"\"'" : U"\""),
      space_(terms_.repeat(terms_.chars({{'\t', '\n'}, {'\r', '\r'}, {' ', ' '}}),
                           {0, style.string_mark.empty() ? kMaxSpaceRun : 0})),
      comma_(terms_.literal(",", space_)),
      unmarked_text_(style.string_mark.empty() ? kAnyText : shop.text_without(style.string_mark)) {}

Term ValueWriter::value(const Demands& demands) {
  const auto [entry, is_new] = rules_.try_emplace(finder_.plain(demands));
  if (is_new) {
    entry->second = terms_.new_rule();
    unwritten_.emplace_back(entry);
  }
  return entry->second;
}

Term ValueWriter::finish(Term whole) {
  for (; !unwritten_.empty(); unwritten_.pop_front()) {
    std::vector<Term> options;
    for (const Shape& shape : shapes(unwritten_.front()->first)) options.push_back(of_types(shape, kAnyType));
    terms_.define(unwritten_.front()->second, terms_.choice(std::move(options)));
  }
  if (shop_.pruner.has_text(whole)) return whole;
  if (finder_.narrowing_keywords().empty()) fail(ErrorKind::kInvalidArgument, "no value fits it");
  fail(ErrorKind::kInvalidArgument, "no value fits it, as far as '{}' can be enforced",
       fmt::join(finder_.narrowing_keywords(), "' and '"));
}

const Shapes& ValueWriter::shapes(const Demands& demands) {
  const Shapes& narrow = finder_.shapes(demands);
  return narrow.empty() && !style_.is_strict ? finder_.shapes(demands, Reading::kWide) : narrow;
}

std::vector<std::string> ValueWriter::spellings(const Json& scalar) const {
  std::vector<std::string> all{plain_spelling(scalar)};
  const auto add = [&](std::string other) {
    if (other != all[0]) all.push_back(std::move(other));
  };
  if (!scalar.is_string()) {
    if (style_.has_python_spellings && !scalar.is_number())
      add(scalar.is_null() ? "None" : scalar == true ? "True" : "False");
    return all;
  }
  if (const std::string_view mark = style_.string_mark; !mark.empty()) {
    const auto& text = scalar.get_ref<const std::string&>();
    if (contains(text, mark)) return {};
    return {fmt::format("{0}{1}{0}", mark, text)};
  }
  if (std::ranges::any_of(all[0], [](unsigned char byte) { return byte >= 0x7F; })) add(dump_ascii_json(scalar));
  if (style_.has_python_spellings && all[0].find_first_of("'\\") == std::string::npos)
    add(fmt::format("'{}'", scalar.get_ref<const std::string&>()));
  return all;
}

std::vector<std::string> ValueWriter::key_spellings(std::string_view name) const {
  std::vector<std::string> all = spellings(Json(name));
  if (style_.string_mark.empty()) return all;
  if (shop_.deriver.matches(regex_match(terms_, kBareKeys), name)) all = {std::string(name)};
  for (std::string& key : all) key += ':';
  return all;
}

Term ValueWriter::marked(Term content) {
  return terms_.literal(style_.string_mark, terms_.sequence(content, terms_.literal(style_.string_mark)));
}

Term ValueWriter::words(const Shape& shape, unsigned types) {
  if ((shape.types & types) == 0) return kNothing;
  std::vector<Term> options;
  for (const Json* scalar : finder_.fitting_values(with_listed_values(shape))) {
    if ((exact_type(*scalar) & types) == 0) continue;
    for (const std::string& spelling : spellings(*scalar)) options.push_back(terms_.literal(spelling));
    if (scalar->is_number_float() && (shape.types & kNumberType) != 0)
      options.push_back(terms_.literal(dump_json(*scalar)));
  }
  return terms_.choice(std::move(options));
}

Term ValueWriter::of_types(const Shape& shape, unsigned types) {
  types &= shape.types;
  if (shape.values != nullptr) return words(shape, types);
  std::vector<Term> options{words(shape, types & kWordTypes), numbers(shape, types)};
  if ((types & kStringType) != 0 && !style_.string_mark.empty()) {
    options.push_back(marked(string_content(shape, unmarked_text_)));
  } else if ((types & kStringType) != 0) {
    const Term content = string_content(shape, shape.texts.empty() ? style_.free_text : kAnyText);
    for (const char32_t quote : quotes_) options.push_back(terms_.quoted(content, quote));
  }
  if ((types & kArrayType) != 0) options.push_back(bracketed("[", items(shape), "]"));
  if ((types & kObjectType) != 0) options.push_back(object(shape, false));
  return terms_.choice(std::move(options));
}

Term ValueWriter::numbers(const Shape& shape, unsigned types, bool has_one_spelling) {
  if ((types & kNumberTypes) == 0) return kNothing;
  NumberDemands demands{
      shape.range, shape.divisors, {}, (types & kIntegerType) != 0, (types & kNumberType) != 0 && !has_one_spelling};
  for (const Json* value : shape.excluded) {
    if (value->is_number()) demands.excluded.push_back(number_of(*value));
  }
  try {
    return number_texts(shop_, demands);
  } catch (const Error& error) {
    finder_.give_up("multipleOf", error.what());
    demands.divisors.clear();
    return number_texts(shop_, demands);
  }
}

Term ValueWriter::string_content(const Shape& shape, Term also) {
  std::vector<Term> listed;
  if (shape.values != nullptr) {
    for (const Json* value : finder_.fitting_values(shape)) {
      if (value->is_string() && shop_.deriver.matches(also, value->get_ref<const std::string&>()))
        listed.push_back(terms_.literal(value->get_ref<const std::string&>()));
    }
    return terms_.choice(std::move(listed));
  }
  if ((shape.types & kStringType) == 0) return kNothing;
  for (const Json* value : shape.excluded) {
    if (value->is_string()) listed.push_back(terms_.literal(value->get_ref<const std::string&>()));
  }
  Term content = kNothing;
  try {
    content = shop_.prover.proven(terms_.all({terms_.all(shape.texts), also}), shape.length);
  } catch (const Error& error) {
    finder_.give_up(shape.texts.empty() ? "minLength" : "pattern", error.what());
    content = shop_.prover.proven(also, {0, shape.length.max});
  }
  return shop_.deriver.except(content, terms_.choice(std::move(listed)));
}

Term ValueWriter::string_contents(const Demands& demands, Term also) {
  std::vector<Term> options;
  for (const Shape& shape : shapes(demands)) options.push_back(string_content(shape, also));
  return terms_.choice(std::move(options));
}

Term ValueWriter::bracketed(std::string_view open, Term inside, std::string_view close) {
  return terms_.literal(open, terms_.sequence({space_, inside, terms_.literal(close)}));
}

// Only strings, integers and listed values have one spelling each, by which a repeat is known.
std::optional<Term> ValueWriter::unique_items(const Shape& shape) {
  if (finder_.special_items(shape) > 0 || !shape.some_item.empty()) return std::nullopt;
  const Demands demands = finder_.item_demands(shape, 0);
  std::vector<Term> bare;
  bool lacks_some = false;
  for (const Shape& item : shapes(demands)) {
    if (item.values == nullptr) bare.push_back(numbers(item, item.types & kIntegerType, true));
    if (item.values == nullptr && (item.types & kNumberType) != 0 && item.types != kAnyType) return std::nullopt;
    lacks_some |= (item.types & (kArrayType | kObjectType)) != 0;
    for (const Json* scalar : finder_.fitting_values(with_listed_values(item))) {
      if (!scalar->is_string()) bare.push_back(terms_.literal(plain_spelling(*scalar)));
    }
  }
  const Term strings = string_contents(demands, unmarked_text_), others = terms_.choice(std::move(bare));
  if (lacks_some && (!style_.is_strict || (strings == kNothing && others == kNothing))) return std::nullopt;
  const bool is_quoted = style_.string_mark.empty();
  return shop_.deriver.collect(
      {.extras = {{is_quoted ? strings : marked(strings), space_, is_quoted}, {others, space_, false}},
       .count = shape.items,
       .separator = comma_,
       .quotes = quotes_,
       .records_all = true});
}

Term ValueWriter::items(const Shape& shape) {
  const Count count = shape.items;
  if (shape.has_unique_items && count.max > 1) {
    if (const std::optional<Term> unique = unique_items(shape)) return *unique;
    finder_.give_up("uniqueItems", "it holds only for lists of strings, integers and listed values");
  }
  const auto item = [&](std::size_t index, std::size_t witness) {
    Demands demands = finder_.item_demands(shape, index);
    if (witness < shape.some_item.size()) demands.push_back(shape.some_item[witness]);
    return terms_.sequence(value(demands), space_);
  };
  const std::size_t special = finder_.special_items(shape);
  const Term plain = item(special, shape.some_item.size()), further = terms_.sequence(comma_, plain);
  if (shape.some_item.size() == 1 && special == 0 && count.min <= 1 && count.max == kUnbounded)
    return terms_.sequence({terms_.repeat(terms_.sequence(plain, comma_)), item(0, 0), terms_.repeat(further)});
  // The items that must exist somewhere come first.
  const auto fewest = std::max(count.min, static_cast<std::uint32_t>(shape.some_item.size()));
  if (fewest > count.max) return kNothing;
  auto index = static_cast<std::uint32_t>(
      std::min<std::size_t>(std::max({special, shape.some_item.size(), std::size_t{1}}), count.max));
  Term rest = terms_.repeat(
      further, {fewest - std::min(fewest, index), count.max == kUnbounded ? kUnbounded : count.max - index});
  while (index-- > 0) {
    rest = terms_.sequence({index == 0 ? kEmptyText : comma_, item(index, index), rest});
    if (index >= fewest) rest = terms_.either(rest, kEmptyText);
  }
  return rest;
}

ObjectPlan ValueWriter::plan(const Shape& shape, bool is_call, Term other_names) {
  ObjectPlan found = plan_object(shop_, finder_, shape, string_contents(shape.names),
                                 style_.adds_no_keys && lists_properties(shape, is_call));
  for (ObjectPlan::Others& own : found.others) own.names = shop_.prover.proven(terms_.all({own.names, other_names}));
  return found;
}

Term ValueWriter::object(const Shape& shape, bool is_call) {
  const bool is_quoted = style_.string_mark.empty();
  const Term colon = terms_.literal(":");
  const auto after_key = [&](const Demands& demands) {
    return terms_.sequence({space_, is_quoted ? colon : kEmptyText, space_, value(demands), space_});
  };
  const ObjectPlan found = plan(shape, is_call, is_quoted ? kAnyText : regex_match(terms_, kBareKeys));
  Collection collection{.count = shape.properties, .separator = comma_, .quotes = quotes_};
  for (const ObjectPlan::Member& member : found.members) {
    for (const std::string& key : key_spellings(member.name))
      collection.keys.push_back({code_points(key), static_cast<std::uint32_t>(collection.members.size())});
    // Bare keys are shown to the model sorted, so the schema's order is not its own.
    collection.members.push_back(
        {after_key(member.demands), member.is_required, is_quoted ? member.after : Collection::kNoMember});
  }
  for (const ObjectPlan::Others& own : found.others)
    collection.extras.push_back(
        {is_quoted ? own.names : terms_.sequence(own.names, colon), after_key(own.demands), is_quoted});
  return bracketed("{", shop_.deriver.collect(std::move(collection)), "}");
}

}  // namespace braid::grammar
