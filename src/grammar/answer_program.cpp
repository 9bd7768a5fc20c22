#include "grammar/answer_program.h"

#include "base/error.h"
#include "base/turn.h"
#include "grammar/call_arguments.h"
#include "grammar/schema/value_writer.h"
#include "grammar/syntax/gbnf.h"
#include "text/reply/channels.h"

namespace braid::grammar {
namespace {

class AnswerWriter {
 public:
  // A schema that is not strict helps the model, but never fails a request. Without `heeds_all` it is not even tried.
  AnswerWriter(const GrammarSource& source, bool heeds_all, std::counting_semaphore<>& large_places)
      : demands_(source.demands),
        field_(source.field),
        format_(demands_.calls),
        heeds_all_(heeds_all),
        shop_([this, &large_places] { turn_.emplace(large_places); }) {}

  std::shared_ptr<const Program> write() {
    const auto breaks = static_cast<std::uint32_t>(std::string_view(kAnswerSeparator).size());
    const Term whole = format_.is_channel ? messages() : terms_.make(Kind::kLeadIn, answer(), breaks);
    try {
      return shop_.pruner.finish(whole);
    } catch (const Error& error) {
      fail_field(field_, "cannot be enforced: {}", error.what());
    }
  }

 private:
  Term answer() {
    if (demands_.choice == ToolChoice::kRequired) return only_calls(heeds_all_);
    const bool may_call = demands_.tools != nullptr && demands_.choice == ToolChoice::kAuto;
    if (demands_.has_format()) {
      const Term formatted = formatted_answer();
      return terms_.either(formatted, may_call ? only_calls(false) : kNothing);
    }
    if (format_.is_bare())
      return terms_.either(only_calls(false), regex_match(terms_, R"((?s)[ \t\r\n]*([^{ \t\r\n].*)?)"));
    const Term text = shop_.prover.proven(shop_.text_without(format_.open));
    return may_call ? terms_.sequence(text, terms_.repeat(terms_.sequence(tagged_calls(false), text))) : text;
  }

  // Among channels, with the headers. The guide leaves it at the header of reasoning, and starts it again with the tag
  // that closes that. So only the first message can be reasoning.
  Term messages() {
    const bool is_required = demands_.choice == ToolChoice::kRequired;
    const bool may_call = is_required || (demands_.tools != nullptr && demands_.choice == ToolChoice::kAuto);
    const Term next = terms_.literal(kThinkChannels.close, terms_.literal(kMessageStart));
    Term last = may_call ? any_call(is_required && heeds_all_) : kNothing;
    if (!is_required) {
      const Term header = regex_match(terms_, R"(<\|channel\|>final( ?<\|constrain\|>(json|JSON))?<\|message\|>)");
      const Term text =
          demands_.has_format() ? formatted_answer() : shop_.prover.proven(shop_.text_without(kThinkChannels.open));
      last = terms_.either(last, terms_.sequence(header, text));
    }
    if (may_call && !is_required && !demands_.has_format()) {
      const Term text = shop_.prover.proven(
          terms_.all({shop_.text_without(kThinkChannels.open), shop_.text_without(kThinkChannels.close)}));
      const Term remark = terms_.literal("<|channel|>commentary<|message|>", text);
      last = terms_.sequence(terms_.repeat(terms_.sequence(remark, next)), terms_.either(last, remark));
    }
    last = terms_.shared(last);
    const Term first = terms_.either(terms_.literal("<|channel|>analysis<|message|>"), last);
    return terms_.either(terms_.sequence(terms_.optional(terms_.literal(kAnswerSeparator)), first),
                         terms_.sequence(next, last));
  }

  Term formatted_answer() try {
    if (demands_.schema != nullptr) return json_answer(*demands_.schema);
    std::vector<Term> options;
    if (demands_.regex) options.push_back(shop_.prover.proven(regex_match(terms_, *demands_.regex)));
    if (demands_.gbnf) options.push_back(read_gbnf(terms_, *demands_.gbnf));
    for (const std::string& text : demands_.choices) options.push_back(terms_.literal(text));
    const Term any = terms_.choice(std::move(options));
    if (!shop_.pruner.has_text(any)) fail(ErrorKind::kInvalidArgument, "no text fits it");
    return any;
  } catch (const Error& error) {
    fail_field(demands_.field, "cannot be enforced: {}", error.what());
  }

  Term json_answer(const Json& schema) {
    if (!schema.is_object() && !schema.is_boolean())
      fail(ErrorKind::kInvalidArgument, "a schema must be an object, found {}", describe(schema));
    const auto fitting = [&](const Json& own) {
      ValueWriter values(shop_, own,
                         {.is_strict = demands_.is_strict,
                          .adds_no_keys = !demands_.allows_unnamed_keys.value_or(demands_.is_strict)});
      return values.finish(values.value({{&own}}));
    };
    try {
      if (demands_.is_strict || heeds_all_) return fitting(schema);
    } catch (const Error&) {
      if (demands_.is_strict) throw;
    }
    const Json* type = find_member(schema, "type");
    return fitting(type != nullptr ? Json{{"type", *type}} : Json::object());
  }

  Term arguments(const ToolDeclaration& declared, const Tool& tool, bool heeds_all) {
    static const Json kAny = Json::object(), kNone{{"additionalProperties", false}};
    const bool has_none = declared.parameters == nullptr || declared.parameters->empty();
    try {
      if (tool.is_strict || heeds_all)
        return call_arguments(shop_, format_.syntax, has_none ? kNone : *declared.parameters, tool);
    } catch (const Error& error) {
      if (tool.is_strict) fail_field("tools", "cannot be enforced: in {}, {}", printable(declared.name), error.what());
    }
    if (any_arguments_ == kNothing) any_arguments_ = call_arguments(shop_, format_.syntax, kAny, {});
    return any_arguments_;
  }

  Term call(const std::string& name, Term inside) {
    const auto between = [&](const std::string& open, std::string_view close) {
      return terms_.literal(open, terms_.sequence(inside, terms_.literal(close)));
    };
    const CallMarks& marks = format_.marks;
    const Term line_break = terms_.optional(terms_.literal("\n"));
    if (format_.is_channel) return terms_.sequence(call_header(name), inside);
    switch (format_.syntax) {
      case CallSyntax::kPython:
        return between(name + "(", ")");
      case CallSyntax::kTags:
        return between(fmt::format("<function={}>\n", name), "</function>");
      case CallSyntax::kBraces:
        return between(std::string(marks.prefix) + name, "");
      case CallSyntax::kPairs:
        return terms_.literal(name, terms_.sequence({line_break, inside, line_break}));
      case CallSyntax::kNamedJson:
        return terms_.literal(
            fmt::format("{}{}{}", marks.start, marks.prefix, name),
            terms_.sequence({id(marks.id, ""), terms_.literal(marks.arguments), inside, terms_.literal(marks.end)}));
      default:
        return terms_.literal(
            fmt::format(R"({{"name": {}, "{}": )", dump_json(name), format_.is_bare() ? "parameters" : "arguments"),
            terms_.sequence({inside, id(R"(, "id": ")", "\""), terms_.literal("}")}));
    }
  }

  Term id(std::string_view before, std::string_view after) {
    if (format_.ids == CallIds::kNone) return kEmptyText;
    const bool is_number = format_.ids == CallIds::kNumbered;
    const Term characters = regex_match(terms_, is_number ? "[0-9]{1,6}" : "[A-Za-z0-9]{9}");
    const Term whole = terms_.literal(before, terms_.sequence(characters, terms_.literal(after)));
    return is_number ? whole : terms_.optional(whole);
  }

  // The recipient stands before the channel or after it.
  Term call_header(const std::string& name) {
    const Term address = terms_.either(terms_.literal(std::string(format_.open) + name),
                                       terms_.literal(fmt::format(" to=functions.{}<|channel|>commentary", name)));
    return terms_.sequence(address, regex_match(terms_, R"(( json| code| ?<\|constrain\|> ?json)?<\|message\|>)"));
  }

  Term one_or_more(Term term) { return terms_.sequence(term, terms_.repeat(terms_.literal(format_.separator, term))); }

  Term any_call(bool heeds_all) {
    Toolset tools = read_toolset(*demands_.tools);
    std::vector<Term> options;
    for (const Json& entry : *demands_.tools) {
      const ToolDeclaration declared(entry);
      const auto tool = tools.extract(declared.name);
      if (!tool.empty() && (demands_.tool_names.empty() || demands_.tool_names.contains(declared.name)))
        options.push_back(call(declared.name, arguments(declared, tool.mapped(), heeds_all)));
    }
    return terms_.shared(terms_.choice(std::move(options)));
  }

  // All that one pair of the format's tags may hold, with the tags.
  Term tagged_calls(bool heeds_all) {
    const Term one = any_call(heeds_all);
    if (format_.is_bare()) return one;
    // SentencePiece puts a space after the tag.
    const Term space = format_.open == kMistralList.open ? terms_.optional(terms_.literal(" ")) : kEmptyText;
    return terms_.sequence({terms_.literal(format_.open, space), terms_.literal(format_.after_open()),
                            format_.is_list ? one_or_more(one) : one, terms_.literal(format_.before_close()),
                            terms_.literal(format_.close)});
  }

  Term only_calls(bool heeds_all) {
    const Term tagged = tagged_calls(heeds_all);
    return terms_.sequence(format_.is_list || format_.is_bare() ? tagged : one_or_more(tagged),
                           terms_.optional(terms_.literal(format_.trailer)));
  }

  const AnswerDemands& demands_;
  const std::string& field_;
  const CallFormat& format_;
  bool heeds_all_;
  std::optional<Turn> turn_;
  Workshop shop_;
  Terms& terms_ = shop_.terms;
  Term any_arguments_ = kNothing;
};

}  // namespace

std::shared_ptr<const Program> answer_program(const GrammarSource& source,
                                              std::counting_semaphore<>& large_places) try {
  const AnswerDemands& demands = source.demands;
  try {
    return AnswerWriter(source, true, large_places).write();
  } catch (const TooMuchWork&) {
    if (demands.choice != ToolChoice::kRequired && (demands.schema == nullptr || demands.is_strict)) throw;
    return AnswerWriter(source, false, large_places).write();
  }
} catch (const TooMuchWork& error) {
  fail_field(source.field, "cannot be enforced: {}", error.what());
}

}  // namespace braid::grammar
