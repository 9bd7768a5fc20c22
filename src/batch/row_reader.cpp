#include "batch/row_reader.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "base/utf8.h"
#include "batch/row_images.h"
#include "request/fields.h"
#include "request/read.h"
#include "text/chat_images.h"

namespace braid::batch {
namespace {

constexpr int kDefaultThinkingTokens = 2048;

// A data set may have its own columns under the names of settings, so only a value of the setting's type counts.
void drop_data(Json& row) {
  const auto drop_unless = [&](Json::value_t type, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (const Json* value = find_member(row, key); value != nullptr && value->type() != type) row.erase(key);
    }
  };
  drop_unless(Json::value_t::object, {"reasoning", "thinking", "response_format", "audio", "moderation"});
  drop_unless(Json::value_t::array, {"documents", "functions", "modalities"});
  drop_unless(Json::value_t::string, {"verbosity", "grammar", "suffix"});
}

// A row's line has no place for them.
void refuse_extras(const Json& row) {
  for (const char* key : {"logprobs", "top_logprobs", "echo"}) {
    const Json* value = find_member(row, key);
    if (value != nullptr && (*value == true || (value->is_number() && *value > 0)))
      fail_field(key, "needs a row in OpenAI's batch format");
  }
}

bool is_system_message(const Json& message) {
  const Json* role = find_member(message, "role");
  return role != nullptr && (*role == "system" || *role == "developer");
}

// A data set may have it both beside the messages and among them. `fallback` is for one that has it in neither place.
void add_system_message(Json& chat, const std::optional<std::string>& fallback) {
  std::optional<std::string> system = read_text(chat, "system");
  Json& messages = chat["messages"];
  if (!messages.is_array() || messages.empty()) return;
  if (fallback && system.value_or("").empty()) system = is_system_message(messages.front()) ? std::nullopt : fallback;
  if (!system) return;
  const Json message{{"role", "system"}, {"content", *system}};
  if (messages.front() != message) messages.insert(messages.begin(), message);
}

}  // namespace

RowReader::RowReader(const GenerateCommand& command, request::Defaults defaults, const Engine& engine,
                     bool parts_reasoning)
    : command_(command),
      engine_(engine),
      parts_reasoning_(parts_reasoning),
      defaults_(std::move(defaults)),
      images_(command.image_settings) {
  engine.check_can_generate();
  check_options(defaults_.sampling, engine.vocab_size());
  if (command.system_prompt && !engine.chat_format(defaults_.sampling.adapter).has_template())
    fail(ErrorKind::kInvalidArgument,
         "--system-prompt needs a chat template, and the model has none; see --chat-template");
  for (const std::string& image : command.images) shared_pictures_.push_back(images_.read_one(image, engine));
  if (!command.schema) return;
  request::Request trial;  // so that a schema which cannot be enforced fails once, and not in every row
  add_schema(trial);
  request::prepare(std::move(trial), engine);
}

request::Job RowReader::read(Json row) {
  drop_data(row);
  refuse_extras(row);
  if (const std::string named = request::read_adapter(row, defaults_.sampling);
      row.is_object() && std::ranges::count(command_.load.adapters, named, &Adapter::name) == 0)
    row["model"] = defaults_.adapter_in_place_of(named, command_.model.value_or(kDefaultModel));
  request::Request asked = read_request(std::move(row));
  asked.default_max_tokens = kDefaultMaxNewTokens;
  if (command_.schema && asked.demands.field.empty()) add_schema(asked);
  asked.is_verbatim = asked.demands.field.empty() && !parts_reasoning_;
  // A row that is cut off in its reasoning would have no answer.
  const bool saves_answer =
      (command_.schema || parts_reasoning_) && asked.conversation && !asked.options.max_new_tokens;
  if (saves_answer && !asked.conversation->thinking_budget)
    asked.conversation->thinking_budget = kDefaultThinkingTokens;
  request::Job job = request::prepare(std::move(asked), engine_);
  if (std::optional<int>& limit = job.options.max_new_tokens; saves_answer && limit)
    *limit += std::min(job.steering.thinking_budget.value_or(0), std::numeric_limits<int>::max() - *limit);
  return job;
}

// A key that the schema does not name would have no column.
void RowReader::add_schema(request::Request& asked) const {
  asked.demands.field = "--json-schema";
  asked.demands.schema = command_.schema->json;
  asked.demands.is_strict = command_.schema->is_strict;
  asked.demands.allows_unnamed_keys = false;
}

request::Request RowReader::read_request(Json row) {
  const Json* prompt = find_member(row, "prompt");
  if ((prompt != nullptr) == (find_member(row, "messages") != nullptr))
    fail_field("prompt", "or 'messages' is required, and not both");
  Pictures pictures = shared_pictures_;
  for (const std::string& source : images_beside_prompt(row)) pictures.push_back(images_.read_one(source, engine_));
  if (!pictures.empty() && (prompt == nullptr || prompt->is_array()))
    fail_field("images", "and --image go with a 'prompt' of text; in 'messages', an image is a part of a content");
  if (prompt == nullptr) {
    pictures = images_.read(row, engine_);
    return read_chat(std::move(row), std::move(pictures));
  }
  const bool has_system = read_text(row, "system") || command_.system_prompt;
  if (prompt->is_array()) {
    if (has_system) fail_field("system", "needs a chat template, which token ids do not use");
    return read_raw(row, Prompt{request::to_tokens(*prompt, "prompt", engine_.vocab_size())});
  }
  std::string text = *read_text(row, "prompt");
  const bool fills_in = !read_text(row, "suffix").value_or("").empty();
  if (text.empty() && pictures.empty() && !fills_in) fail_field("prompt", "must not be empty");
  if (const std::size_t at = find_invalid_utf8(text); at != std::string::npos)
    fail_field("prompt", "is not valid UTF-8 at byte {}; save the text in the UTF-8 encoding", at);
  if (command_.raw || fills_in || !engine_.chat_format(request::read_adapter(row, defaults_.sampling)).has_template()) {
    if (!pictures.empty()) fail_field("images", "need a chat template, which a raw prompt does not use");
    if (has_system) fail_field("system", "needs a chat template, which a raw prompt does not use");
    return read_raw(row, raw_prompt(row, std::move(text)));
  }
  row["messages"] = Json::array({{{"role", "user"}, {"content", content_with_images(0, pictures.size(), text)}}});
  return read_chat(std::move(row), std::move(pictures));
}

// A template's own text keeps its control tokens, and the values in it are spelled out.
request::RawPrompt RowReader::raw_prompt(const Json& row, std::string text) const {
  if (!command_.columns.prompt_template) return text;
  const Tokenizer& tokenizer = engine_.tokenizer(request::read_adapter(row, defaults_.sampling));
  engine_.check_can_fit(static_cast<std::int64_t>(text.size() / tokenizer.max_token_bytes()));
  return Prompt{tokenizer.encode(text, true, PromptTemplate::values_in(row))};
}

request::Request RowReader::read_raw(const Json& row, request::RawPrompt prompt) const {
  request::refuse_tools(row);
  request::Request asked = request::read_completion(row, defaults_, engine_);
  asked.prompts.push_back(std::move(prompt));
  return asked;
}

request::Request RowReader::read_chat(Json row, Pictures pictures) const {
  add_system_message(row, command_.system_prompt);
  return request::read_chat(std::move(row), std::move(pictures), defaults_, engine_);
}

}  // namespace braid::batch
