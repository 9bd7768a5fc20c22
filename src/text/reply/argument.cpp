#include "text/reply/argument.h"

#include <cmath>
#include <optional>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "text/reply/schema.h"

namespace braid {
namespace {

// Qwen3.5's template prints values as Python does, so its models write `True`, `None` and at times `{'a': 1}`.
std::string from_python(std::string_view text) {
  std::string json;
  char quote = 0;
  const auto respell = [&](std::string_view python, std::string_view word) {
    if (!text.starts_with(python)) return false;
    json += word;
    text.remove_prefix(python.size());
    return true;
  };
  while (!text.empty()) {
    const bool was_respelled = quote == 0
                                   ? respell("True", "true") || respell("False", "false") || respell("None", "null")
                                   : respell("\\\\", "\\\\") || respell("\\\"", "\\\"") || respell("\\'", "'") ||
                                         respell("\n", "\\n") || (quote == '\'' && respell("\"", "\\\""));
    if (was_respelled) continue;
    const char byte = text.front();
    text.remove_prefix(1);
    const bool is_quote = quote == 0 ? byte == '\'' || byte == '"' : byte == quote;
    if (is_quote) quote = quote == 0 ? byte : '\0';
    json += is_quote ? '"' : byte;
  }
  return json;
}

// The model's own spelling is kept where it can be, so that a number loses no digit.
std::optional<std::string> typed_json(std::string_view text, unsigned types) {
  if (text.empty() || !contains("{[-0123456789tfnTFN\"", text.substr(0, 1))) return std::nullopt;
  std::string json = from_python(text);
  const std::optional<Json> value = try_parse_json(json);
  if (!value) return std::nullopt;
  if (value->is_string()) return types & kStringType ? std::nullopt : typed_json(value->get<std::string>(), types);
  if (value->is_number_float() && (types & kIntegerType) != 0 && (types & kNumberType) == 0) {
    const double number = value->get<double>();
    if (number == std::floor(number) && std::abs(number) < 0x1p53) return fmt::format("{:.0f}", number);
    if (json.find_first_of(".eE") == std::string::npos) return json;
  }
  // Without a string to fall back on, a value of the wrong type tells the caller more than its text would.
  return (types & type_of_value(*value)) != 0 || (types & kStringType) == 0 ? std::optional(json) : std::nullopt;
}

}  // namespace

std::string argument_json(std::string_view text, unsigned types) {
  const std::optional<std::string> typed =
      is_surely_string(text, types) ? std::nullopt : typed_json(trimmed(text), types);
  return typed ? *typed : '"' + escape_json(text) + '"';
}

bool is_surely_string(std::string_view start, unsigned types) {
  constexpr std::size_t kDecidingBytes = 16;
  if ((types & kStringType) == 0) return false;
  if (types == kStringType) return true;
  if (start.size() < kDecidingBytes) return false;
  const std::string_view head = trimmed(start.substr(0, kDecidingBytes));
  if (head.size() <= std::string_view("false").size() && !head.starts_with('"')) return false;
  const unsigned other = head[0] == '{'                               ? kObjectType
                         : head[0] == '['                             ? kArrayType
                         : contains("-0123456789", head.substr(0, 1)) ? kIntegerType | kNumberType
                                                                      : 0U;
  return (types & other) == 0;
}

std::string escape_json(std::string_view text) {
  const std::string quoted = dump_json(text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace braid
