#include "grammar/call_arguments.h"

#include "base/ascii.h"
#include "base/error.h"
#include "grammar/schema/value_writer.h"
#include "text/reply/lookahead.h"

namespace braid::grammar {
namespace {

constexpr std::string_view kParameterClose = "</parameter>";
constexpr std::string_view kOtherNames = "[A-Za-z0-9_$@.:-]{1,64}";

// Templates escape nothing in an argument's own string, so it may hold a quote that could not be its end.
Term loose_string(Terms& terms) {
  const auto within = [&](char quote) {
    return regex_match(terms, fmt::format(R"((?s){0}([^{0}\\]|\\.|{0}[ \n]{{0,8}}[^{0}\\,) \t-\r])*{0})", quote));
  };
  return terms.either(within('\''), within('"'));
}

// Whatever may be in a tag's value of a tool that is not strict. The reader could take an opening tag for the start of
// another call, which the grammar would then not have seen to.
Term without_call(Terms& terms) {
  return terms.complement(regex_match(terms, fmt::format(R"((?s).*{}\s*[<{{\[].*)", kTagCalls.open)));
}

// Such a value with its end, if it may be any string. It may quote a closer within a line, or end with one or with
// none. Otherwise a model that slips there would be held in the value until its tokens ran out.
Term loose_tag_string(Workshop& shop) {
  Terms& terms = shop.terms;
  const Term ended =
      regex_match(terms, fmt::format(R"((?s)((.*\n)?{}|.*</function>\s*{}).*)", kParameterClose, kTagCalls.close));
  const Term text = shop.prover.proven(terms.all({terms.complement(ended), without_call(terms)}));
  return terms.sequence(text, regex_match(terms, fmt::format(R"((\n?{})?\n)", kParameterClose)));
}

// The bare texts that the reader would take for a value of one of `types`, and not for a string.
Term typed_texts(Terms& terms, unsigned types) {
  std::string pattern = "[^\\s\\S]";
  if ((types & kNullType) != 0) pattern += "|null|None";
  if ((types & kBooleanType) != 0) pattern += "|true|false|True|False";
  if ((types & kNumberTypes) != 0) pattern += "|-?[0-9]+(\\.[0-9]+)?([eE][+-]?[0-9]+)?";
  if ((types & kArrayType) != 0) pattern += "|\\[.*[\\])]";
  if ((types & kObjectType) != 0) pattern += "|\\{.*\\}";
  return regex_match(terms, fmt::format("(?s)[ \\t-\\r]*({})[ \\t-\\r]*", pattern));
}

// For a syntax that writes each parameter as a name and a value.
class ParameterWriter {
 public:
  ParameterWriter(Workshop& shop, ValueWriter& values, CallSyntax syntax, const Tool& tool)
      : shop_(shop),
        terms_(shop.terms),
        values_(values),
        has_tags_(syntax != CallSyntax::kPython),
        has_pairs_(syntax == CallSyntax::kPairs),
        tool_(tool) {}

  Term parameters(const Shape& shape) {
    const std::string_view before = has_pairs_ ? kKeyOpen : has_tags_ ? "<parameter=" : "";
    const std::string_view after = has_pairs_ ? kKeyClose : has_tags_ ? ">\n" : "=";
    const ObjectPlan plan = values_.plan(shape, true, regex_match(terms_, kOtherNames));
    Collection collection{.count = shape.properties, .separator = terms_.literal(has_tags_ ? "" : ", ")};
    for (const ObjectPlan::Member& member : plan.members) {
      if (!can_be_read_back(member.name))
        fail(ErrorKind::kInvalidArgument, "\"{}\" cannot be a parameter's name", printable(member.name));
      const auto known = tool_.parameter_types.find(member.name);
      collection.keys.push_back({code_points(fmt::format("{}{}{}", before, member.name, after)),
                                 static_cast<std::uint32_t>(collection.members.size())});
      collection.members.push_back(
          {value(member.demands, known == tool_.parameter_types.end() ? kAnyType : known->second), member.is_required,
           member.after});
    }
    for (const ObjectPlan::Others& own : plan.others) {
      collection.extras.push_back({terms_.literal(before, terms_.sequence(own.names, terms_.literal(after))),
                                   value(own.demands, kAnyType), false});
    }
    return shop_.deriver.collect(std::move(collection));
  }

 private:
  // Nothing in a name is escaped. The reader ends one in Python at `=`, and takes the quotes off one in a tag.
  bool can_be_read_back(std::string_view name) const {
    if (!is_tool_name(name)) return false;
    // In Python it also reads no more than a word, unless it knows the name.
    if (!has_tags_ && !tool_.parameter_types.contains(name)) return Lookahead(name).take_word() == name;
    if (!has_tags_) return !contains(name, "=") && !name.starts_with(')');
    return has_pairs_ || name.size() <= 2 || name.front() != name.back() || !contains("\"'", name.substr(0, 1));
  }

  // `read_types` are those that the reader tries for a bare text.
  Term value(const Demands& demands, unsigned read_types) {
    std::vector<Term> options;
    if (!has_tags_) options.push_back(values_.value(demands));
    // A string may look like another value only where that could not be an invalid one.
    if (!tool_.is_strict || &values_.shapes(demands) == &values_.shapes({})) read_types = kStringType;
    for (const Shape& shape : values_.shapes(demands)) {
      const bool has_any_string = (shape.types & kStringType) != 0 && shape.values == nullptr && shape.texts.empty() &&
                                  shape.length == Count{} && shape.excluded.empty();
      if (has_tags_ && !has_pairs_ && has_any_string && !tool_.is_strict) return loose_tag_string(shop_);
      if (has_tags_) add_tag_values(shape, read_types, options);
      if (!has_tags_ && has_any_string) options.push_back(loose_string(terms_));
    }
    const Term any = terms_.choice(std::move(options));
    if (has_pairs_) {
      const Term line_break = terms_.optional(terms_.literal("\n"));
      return terms_.sequence(
          {line_break, terms_.literal(kValueOpen), terms_.shared(any), terms_.literal(kValueClose, line_break)});
    }
    return has_tags_ ? terms_.sequence(terms_.shared(any), terms_.literal(fmt::format("\n{}\n", kParameterClose)))
                     : any;
  }

  // Exactly the template's layout, since white space would become part of a string.
  void add_tag_values(const Shape& shape, unsigned read_types, std::vector<Term>& options) {
    const unsigned others = read_types & ~kStringType;
    const Term no_other = others == 0 ? kAnyText : terms_.complement(typed_texts(terms_, others));
    const Term no_call = tool_.is_strict ? kAnyText : without_call(terms_);
    if ((shape.types & kStringType) != 0)
      options.push_back(values_.string_content(
          shape, terms_.all({shop_.text_without(has_pairs_ ? kValueClose : kParameterClose), no_other, no_call})));
    const Term typed = values_.of_types(shape, ~kStringType);
    options.push_back(typed);
    // Qwen3.5's template writes True and None, so its models do.
    for (const auto& [json, python] : {std::pair("true", "True"), {"false", "False"}, {"null", "None"}}) {
      if (shop_.deriver.matches(typed, json)) options.push_back(terms_.literal(python));
    }
  }

  Workshop& shop_;
  Terms& terms_;
  ValueWriter& values_;
  bool has_tags_;   // values are bare text
  bool has_pairs_;  // keys and values each have their own tags
  const Tool& tool_;
};

}  // namespace

Term call_arguments(Workshop& shop, CallSyntax syntax, const Json& schema, const Tool& tool) {
  const bool has_tags = syntax == CallSyntax::kTags || syntax == CallSyntax::kPairs;
  const bool is_object = !has_tags && syntax != CallSyntax::kPython;
  const std::string_view closer = syntax == CallSyntax::kPairs ? kValueClose : kParameterClose;
  ValueWriter values(shop, schema,
                     {.is_strict = tool.is_strict,
                      .adds_no_keys = true,
                      .has_python_spellings = syntax == CallSyntax::kPython,
                      .free_text = has_tags ? shop.text_without(closer) : kAnyText,
                      .string_mark = syntax == CallSyntax::kBraces ? kStringMark : ""});
  ParameterWriter writer(shop, values, syntax, tool);
  std::vector<Term> options;
  for (const Shape& shape : values.shapes({{&schema}})) {
    if ((shape.types & kObjectType) != 0)
      options.push_back(is_object ? values.object(shape, true) : writer.parameters(shape));
  }
  return values.finish(shop.terms.shared(shop.terms.choice(std::move(options))));
}

}  // namespace braid::grammar
