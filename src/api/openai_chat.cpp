// /v1/chat/completions
#include "api/fields.h"
#include "api/openai.h"
#include "api/openai_reply.h"
#include "base/error.h"

namespace braid::api {
namespace {

class ChatReply final : public OpenAiReply {
 public:
  ChatReply(const Json& body, const Generation& generation, const std::string& model, const Tokenizer& tokenizer)
      : OpenAiReply(body, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}, model, tokenizer),
        choices_(generation.options.n),
        has_logprobs_(generation.options.logprobs.has_value()) {
    if (returns_token_ids_) prompt_ = generation.prompts.front().tokens;
  }

  std::string opening() override {
    std::string events;
    for (int index = 0; index < choices_; ++index) {
      Json first{{"index", index},
                 {"delta", {{"role", "assistant"}, {"content", ""}}},
                 {"logprobs", nullptr},
                 {"finish_reason", nullptr}};
      if (returns_token_ids_) first["token_ids"] = Json::array();
      Json data = chunk(Json::array({std::move(first)}));
      if (index == 0) complete_whole(data);
      events += event(data);
    }
    return events;
  }

 private:
  Json choice(const Output& output, bool is_whole) override {
    Json data{{"index", output.index}};
    if (is_whole) {
      data["message"] = {{"role", "assistant"}, {"content", output.text}, {"refusal", nullptr}};
    } else {
      data["delta"] = {{"content", output.text}};
    }
    data["logprobs"] = nullptr;
    if (!has_logprobs_) return data;
    Json entries = Json::array();
    for (const TokenLogprobs& position : output.logprobs) {
      Json own = entry(position.token, position.logprob), top = Json::array();
      for (const Candidate& candidate : position.top) top.push_back(entry(candidate.token, candidate.logprob));
      own["top_logprobs"] = std::move(top);
      entries.push_back(std::move(own));
    }
    data["logprobs"]["content"] = std::move(entries);
    data["logprobs"]["refusal"] = nullptr;
    return data;
  }

  void complete_whole(Json& reply) override {
    if (returns_token_ids_) reply["prompt_token_ids"] = prompt_;
  }

  Json entry(TokenId token, float logprob) const {
    const std::string_view bytes = tokenizer_.bytes_of(token);
    return {{"token", spelling(token)},
            {"logprob", logprob},
            {"bytes", std::vector<std::uint8_t>(bytes.begin(), bytes.end())}};
  }

  int choices_;
  bool has_logprobs_;
  std::vector<TokenId> prompt_;
};

std::optional<int> read_logprobs(const Json& body) {
  const int top = read_integer(body, "top_logprobs").value_or(0);
  if (top < 0 || top > kMaxTopLogprobs)
    fail_field("top_logprobs", "must be between 0 and {}, found {}", kMaxTopLogprobs, top);
  if (read_flag(body, "logprobs").value_or(false)) return top;
  if (top > 0) fail_field("top_logprobs", "needs 'logprobs' to be true");
  return std::nullopt;
}

}  // namespace

Generation read_chat_completion(const Json& body, const Engine& engine, const std::string& model) {
  Generation generation = read_openai_generation(body);
  generation.options.logprobs = read_logprobs(body);
  if (generation.options.max_new_tokens == 0) {
    fail_field(read_integer(body, "max_completion_tokens") ? "max_completion_tokens" : "max_tokens",
               "must be at least 1, found 0");
  }
  if (const Json* choice = find_member(body, "tool_choice");
      choice != nullptr && *choice != "auto" && *choice != "none") {
    fail_field("tool_choice", "supports only \"auto\" and \"none\", found {}", describe(*choice));
  }
  check_options(generation.options, engine.vocab_size());
  generation.prompts.push_back(engine.encode_chat(body));
  generation.format = std::make_unique<ChatReply>(body, generation, model, engine.tokenizer());
  return generation;
}

}  // namespace braid::api
