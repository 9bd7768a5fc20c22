#include "api/service.h"

#include <fmt/ranges.h>

#include <ctime>

#include "api/fields.h"
#include "api/metrics.h"
#include "api/openai.h"
#include "base/error.h"
#include "base/json.h"

namespace braid::api {
namespace {

constexpr std::string_view kChat = "/v1/chat/completions", kCompletions = "/v1/completions", kModels = "/v1/models",
                           kHealth = "/health", kTokenize = "/tokenize", kDetokenize = "/detokenize",
                           kMetrics = "/metrics";

// Null if there is no such route.
const char* methods_of(std::string_view path) {
  if (path == kHealth || path == kMetrics || path == kModels || path.starts_with(std::string(kModels) + "/"))
    return "GET, HEAD";
  return path == kChat || path == kCompletions || path == kTokenize || path == kDetokenize ? "POST" : nullptr;
}

// It also takes a text that is too long to run, since counting is how a client finds that out.
Response tokenize(const Json& body, const Engine& engine) {
  const Json* prompt = find_member(body, "prompt");
  if ((prompt != nullptr) == (find_member(body, "messages") != nullptr))
    fail_field("prompt", "or 'messages' is required, and not both");
  std::vector<TokenId> tokens;
  if (prompt == nullptr) {
    const RenderedChat chat = engine.chat_format().render(body);
    tokens = engine.tokenizer().encode(chat.text, false, chat.plain);
  } else if (prompt->is_array()) {
    tokens = to_tokens(*prompt, "prompt", engine.vocab_size());
  } else {
    tokens =
        engine.tokenizer().encode(*read_text(body, "prompt"), read_flag(body, "add_special_tokens").value_or(true));
  }
  return {200, fmt::format(R"({{"count":{},"max_model_len":{},"tokens":[{}]}})", tokens.size(), engine.context_tokens(),
                           fmt::join(tokens, ","))};
}

Response detokenize(const Json& body, const Engine& engine) {
  const Json* given = find_member(body, "tokens");
  if (given == nullptr) fail_field("tokens", "is required");
  const std::vector<TokenId> tokens =
      to_tokens(*given, "tokens", std::max(engine.vocab_size(), engine.tokenizer().size()));
  return {200, dump_json({{"prompt", engine.tokenizer().decode(tokens, false)}})};
}

}  // namespace

Service::Service(std::string model) : model_(std::move(model)), started_(std::time(nullptr)) {}

Service::Result Service::handle(std::string_view method, std::string_view path, std::string_view body,
                                std::function<void()> notify) const try {
  const char* const methods = methods_of(path);
  if (methods == nullptr) return error_response(404, fmt::format("there is no route {}", printable(path)));
  if (std::string_view(methods) != (method == "GET" || method == "HEAD" ? "GET, HEAD" : method)) {
    Response refusal =
        error_response(405, fmt::format("{} takes {}, found {}", printable(path), methods, printable(method)));
    refusal.allow = methods;
    return refusal;
  }
  Engine* const engine = engine_;
  if (engine == nullptr) fail(ErrorKind::kUnavailable, "the model is still loading");
  if (!engine->healthy()) fail(ErrorKind::kUnavailable, "the server is stopping");
  if (path == kHealth) return Response{200, R"({"status":"ok"})"};
  if (path == kMetrics) return metrics_response(*engine, model_);
  if (path.starts_with(kModels)) return list_models(*engine, path);

  Json request = parse_object(body);
  if (path == kTokenize) return tokenize(request, *engine);
  if (path == kDetokenize) return detokenize(request, *engine);
  const auto read = path == kChat ? read_chat_completion : read_text_completion;
  Generation generation = read(request, *engine, model_);
  if (path == kChat) generation.chat = std::make_shared<const Json>(std::move(request));
  return std::make_unique<Exchange>(*engine, std::move(generation), std::move(notify));
} catch (const Error& error) {
  return error_response(error);
} catch (const std::exception& error) {
  return error_response(500, error.what());
}

// Any name stands for the one model, here as in requests.
Response Service::list_models(const Engine& engine, std::string_view path) const {
  const Json model{{"id", model_},
                   {"object", "model"},
                   {"created", started_},
                   {"owned_by", "braid"},
                   {"max_model_len", engine.context_tokens()}};
  return {200, dump_json(path == kModels ? Json{{"object", "list"}, {"data", Json::array({model})}} : model)};
}

}  // namespace braid::api
