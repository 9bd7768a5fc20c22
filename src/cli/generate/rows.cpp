#include "cli/generate/rows.h"

#include "api/fields.h"
#include "base/error.h"
#include "base/json.h"
#include "base/utf8.h"

namespace braid::cli {
namespace {

Prompt encode_text(const std::string& text, const Engine& engine, bool raw, Json chat = Json::object()) {
  if (text.empty()) fail_field("prompt", "must not be empty");
  if (const std::size_t at = find_invalid_utf8(text); at != std::string::npos)
    fail_field("prompt", "is not valid UTF-8 at byte {}", at);
  if (raw || !engine.chat_format().has_template()) return {engine.encode_prompt(text)};
  chat["messages"] = Json::array({{{"role", "user"}, {"content", text}}});
  return engine.encode_chat(chat);
}

Prompt encode_object(const Json& row, const Engine& engine, bool raw) {
  const Json* prompt = find_member(row, "prompt");
  if ((prompt != nullptr) == (find_member(row, "messages") != nullptr))
    fail_field("prompt", "or 'messages' is required, and not both");
  if (prompt == nullptr) return engine.encode_chat(row);
  if (prompt->is_array()) return {api::to_tokens(*prompt, "prompt", engine.vocab_size())};
  return encode_text(*read_text(row, "prompt"), engine, raw, row);
}

}  // namespace

RowRequest read_row(const Row& row, const Engine& engine, const SamplingOptions& options, bool raw) {
  if (row.kind == Row::Kind::kTooLong)
    fail(ErrorKind::kInvalidArgument, "a line may have {}", format_bytes(kMaxLineBytes));
  RowRequest request{.options = options};
  if (row.kind == Row::Kind::kPlain) {
    request.prompt = encode_text(row.text, engine, raw);
  } else {
    const Json object = api::parse_object(row.text);
    request = {encode_object(object, engine, raw), api::read_sampling_options(object, options)};
  }
  engine.check(request.prompt.tokens, request.options);
  return request;
}

const std::string* error_of(const RowResult& result) {
  const auto failed = std::ranges::find(result.choices, FinishReason::kError, &Output::finish_reason);
  return failed == result.choices.end() ? nullptr : &failed->error;
}

std::string format_result(const RowResult& result) {
  const std::string id = fmt::format("req_{}", result.row);
  if (const std::string* error = error_of(result)) return dump_json({{"id", id}, {"error", *error}}) + '\n';
  std::string lines;
  for (const Output& choice : result.choices) {
    Json line{{"id", id}};
    if (result.choices.size() > 1) line["index"] = choice.index;
    line["text"] = choice.text;
    line["token_ids"] = choice.token_ids;
    line["finish_reason"] = to_string(*choice.finish_reason);
    lines += dump_json(line) + '\n';
  }
  return lines;
}

}  // namespace braid::cli
