// /v1/chat/completions
#include "api/common/foreign_chat.h"
#include "api/openai/reply.h"
#include "api/openai/request.h"
#include "base/json_fields.h"
#include "request/read.h"

namespace braid::api {
namespace {

// No name suits all clients, and sending both does not either: openai-agents returns the reasoning in a tool loop only
// if it came as `reasoning` alone.
std::string reasoning_field_for(const Context& context) {
  if (!context.settings.reasoning_field.empty()) return context.settings.reasoning_field;
  return context.user_agent.starts_with("Agents/Python ") ? "reasoning" : "reasoning_content";
}

class ChatReply final : public OpenAiReply {
 public:
  ChatReply(const Json& body, const Context& context)
      : OpenAiReply(body, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}, context),
        reasoning_field_(reasoning_field_for(context)) {
    const Json* reasoning = read_object(body, "reasoning");
    shows_reasoning_ = read_flag(body, "include_reasoning") != false &&
                       (reasoning == nullptr || read_flag(*reasoning, "exclude", "reasoning") != true);
  }

  void begin(const request::Job& job) override {
    choices_.resize(job.options.n);
    has_logprobs_ = job.options.logprobs.has_value();
    if (returns_token_ids_) prompt_ = job.prompts.front().tokens;
  }

  std::string opening(const Usage& /*usage*/) override {
    std::string events;
    for (std::size_t index = 0; index < choices_.size(); ++index) {
      Json data = bare_chunk(index, {{"role", "assistant"}, {"content", ""}});
      if (index == 0) complete_whole(data);
      events += data_event(data);
    }
    return events;
  }

  // Some clients take no comment for a sign of life, and others stumble over one.
  std::string keep_alive() override {
    return data_event(
        bare_chunk(std::ranges::find(choices_, false, &Choice::is_finished) - choices_.begin(), Json::object()));
  }

 private:
  struct Choice {
    int calls = 0;
    bool is_finished = false;
  };

  Json bare_chunk(std::size_t index, Json delta) const {
    Json own{{"index", index}, {"delta", std::move(delta)}, {"logprobs", nullptr}, {"finish_reason", nullptr}};
    if (returns_token_ids_) own["token_ids"] = Json::array();
    return chunk(Json::array({std::move(own)}));
  }

  // A call's id and name are sent once, since clients join what is repeated.
  Json delta(const Part& part, bool is_whole) {
    Choice& own = choices_[part.index];
    own.is_finished = part.finish_reason.has_value();
    Json delta = Json::object(), calls = Json::array();
    for (const auto& [kind, text] : part.pieces) {
      if (kind == PieceKind::kReasoning && shows_reasoning_) delta[reasoning_field_] = text;
      if (kind == PieceKind::kCall) {
        calls.push_back(function_call("call_" + random_id(), text, ""));
        if (!is_whole) calls.back()["index"] = own.calls;
        ++own.calls;
      }
      if (kind != PieceKind::kArguments) continue;
      if (calls.empty()) calls.push_back({{"index", own.calls - 1}});
      calls.back()["function"]["arguments"] = text;
    }
    if (!part.text.empty()) delta["content"] = part.text;
    if (!calls.empty()) delta["tool_calls"] = std::move(calls);
    return delta;
  }

  const char* finish_reason(const Part& part) const override {
    const bool has_called = part.finish_reason == FinishReason::kStop && choices_[part.index].calls > 0;
    return has_called ? "tool_calls" : OpenAiReply::finish_reason(part);
  }

  Json choice(const Part& output, bool is_whole) override {
    Json data{{"index", output.index}};
    if (is_whole) {
      data["message"] = {
          {"role", "assistant"}, {"content", has_call(output.pieces) ? Json() : Json("")}, {"refusal", nullptr}};
      data["message"].update(delta(output, true));
    } else {
      data["delta"] = delta(output, false);
    }
    data["logprobs"] = nullptr;
    if (!has_logprobs_) return data;
    Json entries = Json::array();
    for (const TokenLogprobs& position : output.logprobs) entries.push_back(logprob_entry(tokenizer_, position));
    data["logprobs"]["content"] = std::move(entries);
    data["logprobs"]["refusal"] = nullptr;
    return data;
  }

  void complete_whole(Json& reply) override {
    if (returns_token_ids_) reply["prompt_token_ids"] = prompt_;
  }

  std::string reasoning_field_;
  bool shows_reasoning_ = true;
  std::vector<Choice> choices_;
  bool has_logprobs_ = false;
  std::vector<TokenId> prompt_;
};

}  // namespace

Generation read_chat_completion(Json& body, const Context& context) {
  const std::optional<int> logprobs = request::read_chat_logprobs(body);
  auto format = std::make_unique<ChatReply>(body, context);
  Generation generation = read_chat(std::move(body), context);
  generation.request.options.logprobs = logprobs;
  generation.format = std::move(format);
  return generation;
}

}  // namespace braid::api
