#include "text/chat_dialect.h"

#include <fmt/ranges.h>

#include <array>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "text/reply/channels.h"

namespace braid {
namespace {

using Render = std::function<std::optional<std::string>(const Json&)>;
using RenderIn = std::function<std::optional<std::string>(const Json&, const ChatDialect&)>;

constexpr std::array<std::string_view, 6> kEfforts{"minimal", "low", "medium", "high", "xhigh", "max"};

Json chat_of(std::initializer_list<const char*> roles) {
  Json messages = Json::array();
  for (const char* role : roles)
    messages.push_back({{"role", role}, {"content", fmt::format("{}{}", role, messages.size())}});
  return {{"messages", std::move(messages)}};
}

// A question, `count` calls and their results. Some templates insist on ids of nine characters.
Json tool_loop_of(int count) {
  Json chat = chat_of({"user", "assistant"});
  chat["tools"] = parse_json(R"([{"type": "function", "function": {"name": "probe", "description": "purpose0",
      "parameters": {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}}}}])");
  for (int index = 0; index < count; ++index) {
    const std::string id = fmt::format("call{:05}", index);
    chat["messages"][1]["tool_calls"].push_back(
        {{"id", id},
         {"type", "function"},
         {"function", {{"name", "probe"}, {"arguments", {{"key", fmt::format("value{}", index)}}}}}});
    chat["messages"].push_back({{"role", "tool"}, {"tool_call_id", id}, {"content", "result0"}});
  }
  return chat;
}

ThinkFormat find_think_format(std::string_view source) {
  if (contains(source, kThinkChannels.open) && contains(source, kMessageBody)) return kThinkChannels;
  if (contains(source, kThoughtBlock.open)) return kThoughtBlock;
  return contains(source, kThinkBrackets.open) ? kThinkBrackets : kThinkTags;
}

// `text` is the template, and what it makes of a call.
CallFormat find_call_format(std::string_view text) {
  if (find_think_format(text).has_channels) return kChannelCalls;
  if (contains(text, kJsonCalls.open))
    return contains(text, "<function=") ? kTagCalls : contains(text, kKeyOpen) ? kPairCalls : kJsonCalls;
  if (contains(text, kMistralCalls.open))
    return contains(text, kMistralCalls.marks.arguments) ? kMistralCalls : kMistralList;
  // Phi-4-mini's template shows no calls, but has this tag after its tools.
  if (contains(text, "<|/tool|>")) return kPhiJsonList;
  for (const CallFormat& format :
       {kPythonList, kPythonLines, kClosedJsonList, kOpenJsonList, kSectionCalls, kBraceCalls}) {
    if (contains(text, format.open)) return format;
  }
  // The first templates for Python lists show no calls, but bring in their tools with these words.
  if (contains(text, "List of tools: ")) return kPythonList;
  return contains(text, R"({"name": "probe", "parameters": {"key")") ? kBareJson : kJsonCalls;
}

// The line breaks that follow the first closing tag in `text`, which is left after that tag.
std::string_view breaks_after_close(std::string_view& text, const CallFormat& format) {
  constexpr std::string_view kBreaks = "\n\n";
  const std::size_t at = text.find(format.close);
  text = at == std::string_view::npos ? "" : text.substr(at + format.close.size());
  return kBreaks.substr(0, std::ranges::mismatch(kBreaks, text).in1 - kBreaks.begin());
}

// Some templates were written for calls as they come over HTTP.
ChatDialect learn_call_form(const RenderIn& render) {
  Json loop = tool_loop_of(1);
  loop["messages"][1]["content"] = "";
  for (const bool wants_text : {false, true}) {
    for (const bool wants_null : {false, true}) {
      ChatDialect form{.wants_null_content = wants_null, .wants_argument_text = wants_text};
      if (contains(render(loop, form).value_or(""), "value0")) return form;
    }
  }
  return {};
}

std::string tags_of_replies() {
  std::string tags = fmt::format("{}{}{}{}", kThinkOpen, kThinkClose, kResultOpen, kResultClose);
  for (const CallFormat& format : kCallFormats) (tags += format.open) += format.close;
  return tags;
}

// `loop` is its text for one call.
void learn_call_text(const Render& render, const std::string& loop, ChatDialect& dialect) {
  Json chat = tool_loop_of(1);
  chat["messages"][1]["thinking"] = "thinking0";
  const std::optional<std::string> both = render(chat);
  chat["messages"][1]["content"] = "";
  dialect.reads_thinking = contains(both ? *both : render(chat).value_or(""), "thinking0");
  if (!both && dialect.reads_thinking) dialect.call_text = CallText::kInReasoning;

  if (!contains(loop, "assistant1") || loop.find("assistant1") < loop.find("result0")) return;
  chat["messages"].insert(chat["messages"].begin() + 1, Json{{"role", "assistant"}, {"content", "assistant1"}});
  if (contains(render(chat).value_or(""), fmt::format("assistant1{}", dialect.call_format.open))) {
    dialect.call_text = CallText::kTurnBefore;
  } else if (dialect.reads_reasoning) {
    dialect.call_text = CallText::kInReasoning;
  }
}

// Returns whether it shows the tools of a chat.
bool learn_declarations(const Render& render, ChatDialect& dialect) {
  Json question = tool_loop_of(0);
  question["messages"].erase(1);
  const bool shows_tools = contains(render(question).value_or(""), "purpose0");
  question["tools"][0]["function"].erase("description");
  dialect.needs_descriptions = shows_tools && !render(question);
  Json instructed = chat_of({"system", "user"});
  instructed["messages"][0]["tools"] = "purpose0";
  dialect.reads_system_tools = !shows_tools && contains(render(instructed).value_or(""), "purpose0");
  return shows_tools;
}

void learn_tools(std::string_view source, const Render& render, ChatDialect& dialect) {
  const bool shows_tools = learn_declarations(render, dialect);
  const std::optional<std::string> loop = render(tool_loop_of(1));
  dialect.shows_calls = loop ? contains(*loop, "value0") : shows_tools;
  dialect.drops_results = loop && !contains(*loop, "result0");
  dialect.markup += loop.value_or("");

  CallFormat& format = dialect.call_format = find_call_format(std::string(source) + loop.value_or(""));
  if (loop) learn_call_text(render, *loop, dialect);
  const std::string two_calls = render(tool_loop_of(2)).value_or("");
  dialect.shows_one_call = contains(two_calls, "value0") && !contains(two_calls, "value1");
  std::string_view rest = std::string_view(two_calls).substr(std::min(two_calls.find("value0"), two_calls.size()));
  if (format.close.empty() || !contains(rest, format.close)) return;
  if (!format.is_list) format.separator = breaks_after_close(rest, format);
  format.trailer = breaks_after_close(rest, format);
}

// Many templates would print a list as Python does, or show only its first part.
void learn_parts(const Render& render, ChatDialect& dialect) {
  const auto probe = [&](std::string_view role, Json chat, std::size_t message) {
    chat["messages"][message]["content"] =
        parse_json(R"([{"type": "text", "text": "part0"}, {"type": "text", "text": "part1"}])");
    const std::string text = render(chat).value_or("");
    const std::size_t first = text.find("part0"), second = text.find("part1", first);
    if (second != std::string::npos && !contains(text.substr(first, second - first), "type"))
      dialect.roles_with_parts.push_back(role);
  };
  probe("system", chat_of({"system", "user"}), 0);
  probe("user", chat_of({"user"}), 0);
  probe("assistant", chat_of({"user", "assistant", "user"}), 1);
  probe("tool", tool_loop_of(1), 2);
}

}  // namespace

std::string_view ChatDialect::nearest_effort(std::string_view effort) const {
  const auto* const wanted = std::ranges::find(kEfforts, effort);
  if (wanted == kEfforts.end())
    fail_field("reasoning_effort", "must be none, {}, found \"{}\"", fmt::join(kEfforts, ", "), printable(effort));
  const auto* const taken = std::find_first_of(wanted, kEfforts.end(), efforts.begin(), efforts.end());
  return taken != kEfforts.end() ? *taken : efforts.empty() ? *wanted : efforts.back();
}

ChatDialect learn_dialect(std::string_view source, const RenderIn& render_in) {
  const ChatDialect form = learn_call_form(render_in);
  const Render render = [&](const Json& chat) { return render_in(chat, form); };
  const ThinkFormat think = find_think_format(source);
  ChatDialect dialect{.thinks = contains(source, think.open) || contains(source, think.close),
                      .reads_reasoning = contains(source, "reasoning_content"),
                      .roles_with_parts = {},
                      .wants_null_content = form.wants_null_content,
                      .wants_argument_text = form.wants_argument_text,
                      .call_format = find_call_format(source),
                      .think_format = think,
                      .markup = tags_of_replies().append(source)};
  const auto shows = [&](const Json& chat, std::string_view text) { return contains(render(chat).value_or(""), text); };
  for (const Json& chat : {chat_of({"system", "user"}), chat_of({"user", "assistant", "user"})})
    dialect.markup += render(chat).value_or("");
  const std::optional<std::string> question = render(chat_of({"user"}));
  dialect.ignores_messages = question && !contains(*question, "user0");
  if (!question || dialect.ignores_messages) return dialect;
  dialect.takes_system = shows(chat_of({"system", "user"}), "system0");
  dialect.takes_late_system =
      dialect.takes_system && shows(chat_of({"system", "user", "assistant", "system", "user"}), "system3");
  learn_tools(source, render, dialect);
  learn_parts(render, dialect);
  if (!contains(source, "reasoning_effort")) return dialect;
  for (const std::string_view effort : kEfforts) {
    Json chat = chat_of({"user"});
    chat["reasoning_effort"] = effort;
    // gpt-oss's template passes any word on, but the model knows three.
    const bool is_known = !think.has_channels || effort == "low" || effort == "medium" || effort == "high";
    if (is_known && render(chat)) dialect.efforts.push_back(effort);
  }
  return dialect;
}

}  // namespace braid
