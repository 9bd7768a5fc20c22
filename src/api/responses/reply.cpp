#include "api/responses/reply.h"

#include <ctime>

#include "api/block_reply.h"

namespace braid::api {
namespace {

Json repeated_settings(const Json& body) {
  Json settings{{"instructions", nullptr},
                {"max_output_tokens", nullptr},
                {"metadata", Json::object()},
                {"parallel_tool_calls", true},
                {"reasoning", nullptr},
                {"temperature", nullptr},
                {"text", {{"format", {{"type", "text"}}}}},
                {"tool_choice", "auto"},
                {"tools", Json::array()},
                {"top_p", nullptr}};
  for (auto& [key, value] : settings.get_ref<Json::object_t&>()) {
    if (const Json* given = find_member(body, key)) value = *given;
  }
  return settings;
}

// A custom tool's one string. If the call was cut off, or has other arguments, they are given as they are.
std::string custom_input(const std::string& arguments) {
  const Json object = try_parse_json(arguments).value_or(Json());
  return object.is_object() && object.size() == 1 && object.front().is_string() ? object.front().get<std::string>()
                                                                                : arguments;
}

class ResponseReply final : public BlockReply {
 public:
  ResponseReply(const Json& body, std::string model, std::shared_ptr<const ResponseTools> tools)
      : model_(std::move(model)), settings_(repeated_settings(body)), tools_(std::move(tools)) {}

  std::string opening(const Usage& /*usage*/) override {
    Json response = envelope("in_progress");
    response.update(settings_);
    const std::string created = event("response.created", {{"response", std::move(response)}});
    return created + keep_alive();
  }

  // Codex does not count a comment as a sign of life.
  std::string keep_alive() override { return event("response.in_progress", {{"response", envelope("in_progress")}}); }

  std::string closing(const Usage& usage) override {
    return event(is_cut_ ? "response.incomplete" : "response.completed", {{"response", result(usage)}});
  }

  std::string failure(const Error& error) override {
    Json response = envelope("failed");
    response["error"] = {{"code", "server_error"}, {"message", error.what()}};
    const std::string first = event("error", {{"code", "server_error"}, {"message", error.what()}, {"param", nullptr}});
    return first + event("response.failed", {{"response", std::move(response)}});
  }

 private:
  std::string opened(const Block& block) override {
    std::string events =
        event("response.output_item.added", {{"output_index", blocks_.size() - 1}, {"item", item(block, false)}});
    if (block.kind == PieceKind::kText)
      events += item_event("response.content_part.added", block, {{"part", part(block)}});
    return events;
  }

  std::string extended(const Block& block, const std::string& text) override {
    return is_custom(block) ? "" : item_event(stream_of(block) + ".delta", block, {{"delta", text}});
  }

  std::string closed(const Block& block) override {
    const Json done = item(block, true);
    std::string events;
    if (is_custom(block)) {
      events += item_event(stream_of(block) + ".delta", block, {{"delta", done["input"]}});
      events += item_event(stream_of(block) + ".done", block, {{"input", done["input"]}});
    } else if (block.kind == PieceKind::kCall) {
      events += item_event(stream_of(block) + ".done", block, {{"name", done["name"]}, {"arguments", block.text}});
    } else {
      events += item_event(stream_of(block) + ".done", block, {{"text", block.text}});
    }
    if (block.kind == PieceKind::kText)
      events += item_event("response.content_part.done", block, {{"part", part(block)}});
    return events + event("response.output_item.done", {{"output_index", blocks_.size() - 1}, {"item", done}});
  }

  Json result(const Usage& usage) const override {
    Json response = envelope(is_cut_ ? "incomplete" : "completed");
    response.update(settings_);
    if (is_cut_) response["incomplete_details"] = {{"reason", "max_output_tokens"}};
    for (const Block& block : blocks_) response["output"].push_back(item(block, true));
    response["usage"] = {{"input_tokens", usage.prompt_tokens},
                         {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
                         {"output_tokens", usage.completion_tokens},
                         {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
                         {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
    return response;
  }

  // Without the settings that may be long.
  Json envelope(const char* status) const {
    return {{"id", id_},
            {"object", "response"},
            {"created_at", created_},
            {"status", status},
            {"model", model_},
            {"output", Json::array()},
            {"error", nullptr},
            {"incomplete_details", nullptr},
            {"usage", nullptr},
            {"previous_response_id", nullptr},
            {"store", false},
            {"tools", Json::array()},
            {"tool_choice", "auto"},
            {"parallel_tool_calls", settings_["parallel_tool_calls"]}};
  }

  bool is_custom(const Block& block) const {
    return block.kind == PieceKind::kCall && tools_->origin_of(block.name).is_custom;
  }

  std::string stream_of(const Block& block) const {
    if (block.kind == PieceKind::kCall)
      return is_custom(block) ? "response.custom_tool_call_input" : "response.function_call_arguments";
    return block.kind == PieceKind::kText ? "response.output_text" : "response.reasoning_text";
  }

  std::string id_of(const Block& block) const {
    return (block.kind == PieceKind::kText        ? "msg_"
            : block.kind == PieceKind::kReasoning ? "rs_"
            : is_custom(block)                    ? "ctc_"
                                                  : "fc_") +
           block.id;
  }

  static Json part(const Block& block) {
    if (block.kind == PieceKind::kReasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
    return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}, {"logprobs", Json::array()}};
  }

  Json item(const Block& block, bool is_done) const {
    Json item{{"id", id_of(block)}, {"status", !is_done ? "in_progress" : block.is_cut ? "incomplete" : "completed"}};
    if (block.kind == PieceKind::kCall) {
      const ResponseTools::Origin origin = tools_->origin_of(block.name);
      item.update({{"type", origin.is_custom ? "custom_tool_call" : "function_call"},
                   {"call_id", "call_" + block.id},
                   {"name", origin.name}});
      if (!origin.space.empty()) item["namespace"] = origin.space;
      item[origin.is_custom ? "input" : "arguments"] = origin.is_custom ? custom_input(block.text) : block.text;
      return item;
    }
    item.update(block.kind == PieceKind::kText ? Json{{"type", "message"}, {"role", "assistant"}}
                                               : Json{{"type", "reasoning"}, {"summary", Json::array()}});
    item["content"] = is_done ? Json::array({part(block)}) : Json::array();
    return item;
  }

  std::string item_event(const std::string& type, const Block& block, Json members) {
    members.update({{"item_id", id_of(block)}, {"output_index", blocks_.size() - 1}});
    if (block.kind != PieceKind::kCall) members["content_index"] = 0;
    if (type.starts_with("response.output_text")) members["logprobs"] = Json::array();
    return event(type, members);
  }

  std::string event(const std::string& type, const Json& members) {
    Json data{{"type", type}, {"sequence_number", sequence_number_++}};
    data.update(members);
    return named_event(data);
  }

  std::string id_ = "resp_" + random_id();
  std::int64_t created_ = std::time(nullptr);
  std::string model_;
  Json settings_;
  std::shared_ptr<const ResponseTools> tools_;
  std::int64_t sequence_number_ = 0;
};

}  // namespace

std::unique_ptr<ReplyFormat> make_response_reply(const Json& body, const std::string& model,
                                                 std::shared_ptr<const ResponseTools> tools) {
  return std::make_unique<ResponseReply>(body, model, std::move(tools));
}

}  // namespace braid::api
