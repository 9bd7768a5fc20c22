#include "text/reply/call_writer.h"

#include <utility>

#include "text/jinja/print.h"
#include "text/reply/reply_parser.h"

namespace braid {
namespace {

using jinja::Text;
using jinja::Value;

Text bare_text(const Value& value) { return value.text() != nullptr ? *value.text() : jinja::to_json(value, {}); }

void write_in_braces(const Value& value, Text& text) {
  std::string_view comma;
  if (value.text() != nullptr) {
    ((text += kStringMark) += *value.text()) += kStringMark;
  } else if (value.dict() != nullptr) {
    text += "{";
    for (const auto& [key, own] : value.dict()->entries())
      write_in_braces(own, ((text += std::exchange(comma, ",")) += key.to_text()) += ":");
    text += "}";
  } else if (value.list() != nullptr) {
    text += "[";
    for (const Value& item : value.list()->items) write_in_braces(item, text += std::exchange(comma, ","));
    text += "]";
  } else {
    text += jinja::to_json(value, {});
  }
}

void write_call(const WrittenCall& call, std::size_t index, const CallFormat& format, Text& text) {
  const auto& [name, arguments] = call;
  const CallMarks& marks = format.marks;
  std::string_view comma;
  switch (format.syntax) {
    case CallSyntax::kJson:
      ((text += R"({"name": )") += jinja::to_json(name, {})) +=
          format.is_bare() ? R"(, "parameters": )" : R"(, "arguments": )";
      (text += jinja::to_json(arguments, {})) += "}";
      return;
    case CallSyntax::kNamedJson:
      ((text += marks.start) += marks.prefix) += name.to_text();
      if (format.ids == CallIds::kNumbered) (text += marks.id) += std::to_string(index);
      ((text += marks.arguments) += jinja::to_json(arguments, {})) += marks.end;
      return;
    case CallSyntax::kBraces:
      return write_in_braces(arguments, (text += marks.prefix) += name.to_text());
    case CallSyntax::kTags:
      ((text += "<function=") += name.to_text()) += ">\n";
      for (const auto& [key, value] : arguments.dict()->entries())
        ((((text += "<parameter=") += key.to_text()) += ">\n") += bare_text(value)) += "\n</parameter>\n";
      text += "</function>";
      return;
    case CallSyntax::kPairs:
      (text += name.to_text()) += "\n";
      for (const auto& [key, value] : arguments.dict()->entries()) {
        (((text += kKeyOpen) += key.to_text()) += kKeyClose) += "\n";
        (((text += kValueOpen) += bare_text(value)) += kValueClose) += "\n";
      }
      return;
    case CallSyntax::kPython:
      (text += name.to_text()) += "(";
      for (const auto& [key, value] : arguments.dict()->entries()) {
        ((text += std::exchange(comma, ", ")) += key.to_text()) += "=";
        text += value.text() != nullptr || value.dict() != nullptr ? jinja::to_json(value, {}) : jinja::repr(value);
      }
      text += ")";
  }
}

}  // namespace

Text write_calls(std::span<const WrittenCall> calls, const CallFormat& format) {
  Text text;
  for (std::size_t index = 0; index < calls.size(); ++index) {
    if (index > 0) text += format.separator;
    if (!format.is_bare() && (index == 0 || !format.is_list)) (text += format.open) += format.after_open();
    write_call(calls[index], index, format, text);
    if (!format.is_bare() && (index + 1 == calls.size() || !format.is_list))
      (text += format.before_close()) += format.close;
  }
  return text;
}

bool can_call(const std::string& name, const CallFormat& format) {
  const WrittenCall call{Text(name), jinja::Dict()};
  const CallRules rules{std::make_shared<const Toolset>(Toolset{{name, {}}}), format};
  ReplyParser parser(ReplyPhase::kAnswer, rules, {});
  Pieces pieces;
  parser.push(write_calls({&call, 1}, format).bytes(), true, pieces);
  parser.finish(Ending::kFinished, pieces);
  return !pieces.empty() && pieces.front().kind == PieceKind::kCall && pieces.front().text == name;
}

}  // namespace braid
