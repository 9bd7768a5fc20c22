#include "text/chat_format.h"

#include <array>
#include <optional>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/numbers.h"
#include "text/chat_messages.h"
#include "text/jinja/parser.h"
#include "text/jinja/render.h"

namespace braid {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxTemplateBytes = 4 * kMiB;

// A config holds one template, or a list of named ones.
std::optional<std::string> template_in(const Json& config, std::string_view name) {
  const Json* entry = find_member(config, "chat_template");
  if (entry == nullptr) return std::nullopt;
  if (entry->is_string()) return name == "default" ? std::optional(entry->get<std::string>()) : std::nullopt;
  for (const Json& named : *entry) {
    const Json *own_name = find_member(named, "name"), *source = find_member(named, "template");
    if (own_name != nullptr && *own_name == name && source != nullptr && source->is_string())
      return source->get<std::string>();
  }
  return std::nullopt;
}

// bos_token, eos_token and their like.
jinja::Dict named_tokens(const Json& config) {
  jinja::Dict tokens;
  for (const auto& [key, value] : config.get_ref<const Json::object_t&>()) {
    const Json* text = value.is_object() ? find_member(value, "content") : &value;
    if (key.ends_with("_token") && text != nullptr && text->is_string())
      tokens.set(key, jinja::Text(text->get<std::string>()));
  }
  return tokens;
}

void add_template_kwargs(const Json& chat, jinja::Dict& variables) {
  constexpr std::string_view kField = "chat_template_kwargs";
  const Json* kwargs = find_member(chat, kField);
  if (kwargs == nullptr) return;
  if (!kwargs->is_object()) fail_field(kField, "must be an object, found {}", describe(*kwargs));
  for (const auto& [key, value] : kwargs->get_ref<const Json::object_t&>()) {
    if (key == "messages") fail_field(kField, "must not hold 'messages'");
    if (!value.is_null()) variables.set(key, jinja::Value::from_json(value));
  }
}

}  // namespace

struct ChatFormat::Templates {
  std::optional<jinja::Node> standard;
  std::optional<jinja::Node> with_tools;
  std::string problem = "this model has no chat template";  // if there is no standard one
  jinja::Dict tokens;
};

ChatFormat ChatFormat::load(const fs::path& folder) {
  Json config = read_optional_json_object(folder / "tokenizer_config.json");
  if (is_present(folder / "chat_template.jinja")) {
    config["chat_template"] = read_text_file(folder / "chat_template.jinja", kMaxTemplateBytes);
    return parse(config, "chat_template.jinja");
  }
  if (template_in(config, "default")) return parse(config, "tokenizer_config.json");
  config["chat_template"] = read_optional_json_object(folder / "chat_template.json")["chat_template"];
  return parse(config, "chat_template.json");
}

ChatFormat ChatFormat::parse(const Json& config, const std::string& source) {
  auto templates = std::make_shared<Templates>();
  templates->tokens = named_tokens(config);
  const std::optional<std::string> standard = template_in(config, "default"),
                                   with_tools = template_in(config, "tool_use");
  try {
    if (standard && standard->find_first_not_of(" \t\r\n") == std::string::npos)
      fail(ErrorKind::kInvalidArgument, "it is empty");
    if (with_tools) templates->with_tools = jinja::parse(*with_tools);
    if (standard) templates->standard = jinja::parse(*standard);
  } catch (const Error& error) {
    templates->problem = fmt::format("the chat template in {} cannot be parsed: {}", printable(source), error.what());
    log(LogLevel::kWarning, "{}; chats are refused, and plain prompts are continued as they are", templates->problem);
  }
  ChatFormat format;
  format.templates_ = std::move(templates);
  return format;
}

bool ChatFormat::has_template() const { return templates_->standard.has_value(); }

RenderedChat ChatFormat::render(const Json& chat) const { return render(chat, {}); }

RenderedChat ChatFormat::render_next_turn(const Json& chat, const std::string& reply) const {
  const std::array more{Json{{"role", "assistant"}, {"content", reply}}, Json{{"role", "user"}, {"content", "x"}}};
  return render(chat, more);
}

RenderedChat ChatFormat::render(const Json& chat, std::span<const Json> more) const {
  jinja::Dict variables = templates_->tokens;
  const jinja::Value tools = read_tools(chat);
  const jinja::Value messages = read_messages(chat, more);
  variables.set("messages", messages);
  variables.set("tools", tools);
  variables.set("documents", nullptr);
  const Json* wants_prompt = find_member(chat, "add_generation_prompt");
  if (wants_prompt != nullptr && !wants_prompt->is_boolean()) {
    fail_field("add_generation_prompt", "must be true or false, found {}", describe(*wants_prompt));
  }
  variables.set("add_generation_prompt", wants_prompt == nullptr || wants_prompt->get<bool>());
  add_template_kwargs(chat, variables);
  if (!has_template()) fail_field("messages", "cannot be used, because {}", templates_->problem);

  try {
    const jinja::Text text = jinja::render(
        templates_->with_tools && tools.truthy() ? *templates_->with_tools : *templates_->standard, variables);
    RenderedChat rendered{text.bytes()};
    rendered.messages.resize(messages.length());
    for (const auto& [begin, end, origin, part] : text.foreign()) {
      rendered.plain.push_back({begin, end});
      if (origin == jinja::kNoMessage) continue;
      if (part > 0) rendered.parts.push_back(begin);
      TextRange& message = rendered.messages[origin];
      message = {message.end == 0 ? begin : message.begin, end};
    }
    return rendered;
  } catch (const Error& error) {
    fail_field("messages", "were refused by the chat template: {}", error.what());
  }
}

}  // namespace braid
