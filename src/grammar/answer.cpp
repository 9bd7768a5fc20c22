#include "grammar/answer.h"

#include <set>

#include "base/error.h"
#include "base/json.h"

#include "grammar/formats.h"
#include "grammar/tag_arguments.h"
#include "text/reply/toolset.h"

namespace braid {
namespace {

using namespace formats;

constexpr std::string_view kSeparatorPattern = R"(\n?\n?)";

// `enforces_all` applies the schemas of tools that are not strict too.
Json call_tags(const AnswerDemands& demands, bool enforces_all) try {
  const bool has_tags = demands.syntax == CallSyntax::kTags;
  const Json no_parameters{{"type", "object"}, {"properties", Json::object()}, {"additionalProperties", false}};
  const Json any_object{{"type", "object"}, {"additionalProperties", true}};
  Json tags = Json::array();
  std::set<std::string> names;
  SchemaBudget budget;
  for (const Json& entry : *demands.tools) {
    const ToolDeclaration tool(entry);
    if ((!demands.tool_names.empty() && !demands.tool_names.contains(tool.name)) || !names.insert(tool.name).second)
      continue;
    Json arguments = has_tags ? any_tag_arguments() : json_value(any_object);
    if (tool.is_strict || enforces_all) {
      const bool has_none = tool.parameters == nullptr || tool.parameters->empty();
      const Json schema = has_none ? no_parameters : plain_schema(*tool.parameters, tool.is_strict, budget);
      arguments = has_tags ? tag_arguments(schema, budget) : json_value(schema);
    }
    budget.spend(arguments);
    tags.push_back(
        {{"type", "tag"},
         {"begin", has_tags ? fmt::format("{}\n<function={}>\n", kCallOpen, tool.name)
                            : fmt::format("{}\n{{\"name\": {}, \"arguments\": ", kCallOpen, dump_json(tool.name))},
         {"content", std::move(arguments)},
         {"end", fmt::format("{}\n{}", has_tags ? "</function>" : "}", kCallClose)}});
  }
  return tags;
} catch (const Error& error) {
  fail_field("tools", "cannot be enforced: {}", error.what());
}

Json formatted_answer(const AnswerDemands& demands) try {
  SchemaBudget budget;
  if (!demands.regex) return json_value(plain_schema(*demands.schema, demands.is_strict, budget));
  check_pattern(*demands.regex);
  return pattern(*demands.regex);
} catch (const Error& error) {
  fail_field(demands.field, "cannot be enforced: {}", error.what());
}

Json only_calls(Json tags) {
  return {{"type", "tags_with_separator"}, {"tags", std::move(tags)}, {"separator", "\n"}, {"at_least_one", true}};
}

std::string finish(Json answer) {
  return dump_json({{"type", "structural_tag"}, {"format", sequence({pattern(kSeparatorPattern), std::move(answer)})}});
}

// The schema of a tool that is not strict helps the model, but never fails a request.
GrammarSource required_call(const AnswerDemands& demands) {
  std::string lenient = finish(only_calls(call_tags(demands, false)));
  try {
    return {finish(only_calls(call_tags(demands, true))), lenient, "tools"};
  } catch (const Error&) {
    return {std::move(lenient), {}, "tools"};
  }
}

}  // namespace

std::optional<GrammarSource> answer_grammar(const AnswerDemands& demands) {
  if (demands.choice == ToolChoice::kRequired) return required_call(demands);
  const bool may_call = demands.tools != nullptr && demands.choice == ToolChoice::kAuto;
  if (demands.schema != nullptr || demands.regex) {
    Json answer = formatted_answer(demands);
    if (may_call) answer = choice({std::move(answer), only_calls(call_tags(demands, false))});
    if (may_call || !demands.regex) return GrammarSource{finish(std::move(answer)), {}, demands.field};
    // As the root rule, a pattern has nothing after it, so no token is left to be tried at each step.
    return GrammarSource{
        fmt::format("root ::= Regex({})", dump_json(fmt::format("{}(?:{})", kSeparatorPattern, *demands.regex))),
        finish(std::move(answer)), demands.field};
  }
  if (demands.tools == nullptr) return std::nullopt;
  if (!may_call) return GrammarSource{finish(text_without(kCallOpen)), {}, "tool_choice", true};
  if (demands.tool_names.empty() &&
      std::ranges::none_of(*demands.tools, [](const Json& tool) { return ToolDeclaration(tool).is_strict; }))
    return std::nullopt;
  return GrammarSource{
      finish({{"type", "triggered_tags"}, {"triggers", Json::array({kCallOpen})}, {"tags", call_tags(demands, false)}}),
      {},
      "tools",
      true};
}

}  // namespace braid
