#include "text/chat_messages.h"

#include "base/error.h"
#include "base/json.h"

namespace braid {
namespace {

using jinja::Dict;
using jinja::Text;
using jinja::Value;

Dict without_nulls(const Json& object, const std::string& field, int origin) {
  if (!object.is_object()) fail_field(field, "must be an object, found {}", describe(object));
  Dict dict;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (!value.is_null()) dict.set(Text(key, origin), Value::from_json(value, origin));
  }
  return dict;
}

const std::string& required_text(const Json& object, std::string_view key, const std::string& field) {
  if (!object.is_object()) fail_field(field, "must be an object, found {}", describe(object));
  const Json* value = find_member(object, key);
  if (value == nullptr) fail_field(fmt::format("{}.{}", field, key), "is required");
  if (!value->is_string()) fail_field(fmt::format("{}.{}", field, key), "must be a string, found {}", describe(*value));
  return value->get_ref<const std::string&>();
}

// Parts are joined with nothing between them, as Qwen's templates join them.
Text read_content(const Json& content, const std::string& field, int origin) {
  if (content.is_string()) return {content.get<std::string>(), origin};
  if (!content.is_array()) fail_field(field, "must be a string or a list of parts, found {}", describe(content));
  Text text;
  for (std::size_t index = 0; index < content.size(); ++index) {
    const std::string part = fmt::format("{}[{}]", field, index);
    const std::string& type = required_text(content[index], "type", part);
    if (type != "text" && type != "input_text" && type != "output_text" && type != "refusal") {
      fail_field(part + ".type", "must be \"text\", found \"{}\"", printable(type));
    }
    text +=
        Text(required_text(content[index], type == "refusal" ? type : "text", part), origin, static_cast<int>(index));
  }
  return text;
}

// A call that was cut off stays in a client's history for good, so its text is kept as one argument.
Value read_arguments(const Json* arguments, const std::string& field, int origin) {
  if (arguments == nullptr) return Dict();
  if (arguments->is_object()) return Value::from_json(*arguments, origin);
  if (!arguments->is_string()) fail_field(field, "must hold a JSON object, found {}", describe(*arguments));
  const auto& text = arguments->get_ref<const std::string&>();
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) return Dict();
  const Json whole{{"arguments", text}};
  try {
    const Json parsed = parse_json(text);
    return parsed.is_null() ? Dict() : Value::from_json(parsed.is_object() ? parsed : whole, origin);
  } catch (const Error&) {
    return Value::from_json(whole, origin);
  }
}

Value read_tool_calls(const Json& calls, const std::string& field, int origin) {
  if (!calls.is_array()) fail_field(field, "must be a list, found {}", describe(calls));
  jinja::Values list;
  for (const Json& call : calls) {
    const std::string own = fmt::format("{}[{}]", field, list.size());
    Dict dict = without_nulls(call, own, origin);
    const Json* function = find_member(call, "function");
    if (function == nullptr) fail_field(own + ".function", "is required");
    required_text(*function, "name", own + ".function");
    Dict details = without_nulls(*function, own + ".function", origin);
    details.set("arguments", read_arguments(find_member(*function, "arguments"), own + ".function.arguments", origin));
    dict.set("function", std::move(details));
    list.emplace_back(std::move(dict));
  }
  return list;
}

Value read_message(const Json& message, int origin) {
  const std::string field = fmt::format("messages[{}]", origin);
  const std::string& role = required_text(message, "role", field);
  if (role != "system" && role != "developer" && role != "user" && role != "assistant" && role != "tool") {
    fail_field(field + ".role", "must be system, developer, user, assistant or tool, found \"{}\"", printable(role));
  }
  Dict dict = without_nulls(message, field, origin);
  dict.set("role", Text(role == "developer" ? "system" : role));
  const Json* content = find_member(message, "content");
  if (content == nullptr && role != "assistant") fail_field(field + ".content", "is required");
  dict.set("content", content == nullptr ? Text() : read_content(*content, field + ".content", origin));
  for (const char* key : {"name", "tool_call_id", "reasoning_content"}) {
    if (find_member(message, key) != nullptr) required_text(message, key, field);
  }
  if (const Json* calls = find_member(message, "tool_calls"))
    dict.set("tool_calls", read_tool_calls(*calls, field + ".tool_calls", origin));
  return dict;
}

}  // namespace

Value read_messages(const Json& chat, std::span<const Json> more) {
  const Json* messages = find_member(chat, "messages");
  if (messages == nullptr) fail_field("messages", "is required");
  if (!messages->is_array()) fail_field("messages", "must be a list, found {}", describe(*messages));
  if (messages->empty()) fail_field("messages", "must hold at least one message, found it empty");
  jinja::Values list;
  for (const Json& message : *messages) list.push_back(read_message(message, static_cast<int>(list.size())));
  for (const Json& message : more) list.push_back(read_message(message, static_cast<int>(list.size())));
  return list;
}

Value read_tools(const Json& chat) {
  const Json* tools = find_member(chat, "tools");
  if (tools == nullptr) return nullptr;
  if (!tools->is_array()) fail_field("tools", "must be a list, found {}", describe(*tools));
  for (std::size_t index = 0; index < tools->size(); ++index) {
    const Json& tool = (*tools)[index];
    if (!tool.is_object()) fail_field(fmt::format("tools[{}]", index), "must be an object, found {}", describe(tool));
  }
  return tools->empty() ? nullptr : Value::from_json(*tools);
}

}  // namespace braid
