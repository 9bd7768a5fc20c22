#include "api/service.h"

#include <array>

#include "api/anthropic/request.h"
#include "api/common/generation_exchange.h"
#include "api/decisions/request.h"
#include "api/embeddings/routes.h"
#include "api/infill/request.h"
#include "api/metrics/metrics.h"
#include "api/models/routes.h"
#include "api/models/suggest.h"
#include "api/ollama/embed.h"
#include "api/ollama/envelope.h"
#include "api/ollama/models.h"
#include "api/ollama/request.h"
#include "api/openai/request.h"
#include "api/openapi.h"
#include "api/page/page.h"
#include "api/page/stats.h"
#include "api/responses/request.h"
#include "api/tokens/routes.h"
#include "base/error.h"
#include "base/json.h"
#include "base/suggest.h"
#include "braid/version.h"
#include "request/fields.h"
#include "text/escapes.h"

namespace braid::api {
namespace {

constexpr std::string_view kGet = "GET, HEAD", kPost = "POST";
constexpr std::string_view kModels = "/v1/models", kOneModel = "/v1/models/", kMetrics = "/metrics",
                           kLoad = "/load_model", kReset = "/reset", kDecisions = "/v1/systemone",
                           kVersion = "/version", kOpenApi = "/openapi.json";

// Those without a function are answered by name below. openapi.json describes them all.
struct Route {
  std::string_view path;
  std::string_view methods;
  std::string_view images;  // the member of the body that may hold some
  Generation (*read)(Json&, const Context&) = nullptr;
  Response (*respond)(Json&, const Context&) = nullptr;
  bool only_renders = false;           // it is read and checked to the end, but not run
  void (*translate)(Json&) = nullptr;  // of Ollama's routes; it comes before all else
  Response (*pool)(const Json&, const PoolingContext&) = nullptr;
};

constexpr std::array kRoutes{
    Route{"/v1/chat/completions", kPost, "messages", read_chat_completion},
    Route{"/v1/chat/completions/render", kPost, "messages", read_chat_completion, nullptr, true},
    Route{"/v1/completions", kPost, "", read_text_completion},
    Route{"/v1/responses", kPost, "input", read_response_request},
    Route{"/v1/responses/render", kPost, "input", read_response_request, nullptr, true},
    Route{"/v1/messages", kPost, "messages", read_messages_request},
    Route{"/v1/messages/count_tokens", kPost, "messages", nullptr, count_message_tokens},
    Route{.path = "/v1/embeddings", .methods = kPost, .pool = create_embeddings},
    Route{.path = "/v1/rerank", .methods = kPost, .pool = rank_documents},
    Route{.path = "/v2/rerank", .methods = kPost, .pool = rank_documents},
    Route{.path = "/rerank", .methods = kPost, .pool = rank_documents},
    Route{"/tokenize", kPost, "messages", nullptr, tokenize},
    Route{"/detokenize", kPost, "", nullptr, detokenize},
    Route{"/tokenizer_info", kGet, "", nullptr, tokenizer_info},
    Route{"/infill", kPost, "", read_infill},
    Route{.path = "/api/chat",
          .methods = kPost,
          .images = "messages",
          .read = read_ollama_generation,
          .translate = translate_ollama_chat},
    Route{.path = "/api/generate",
          .methods = kPost,
          .images = "messages",
          .read = read_ollama_generation,
          .translate = translate_ollama_generate},
    Route{.path = "/api/embed", .methods = kPost, .translate = translate_ollama_envelope, .pool = ollama_embed},
    Route{
        .path = "/api/embeddings", .methods = kPost, .translate = translate_ollama_envelope, .pool = ollama_embed_one},
    Route{.path = kOllamaShow, .methods = kPost, .translate = translate_ollama_envelope},
    Route{kOllamaTags, kGet},
    Route{kOllamaPs, kGet},
    Route{kOllamaVersion, kGet},
    Route{kDecisions, kPost, "assets"},
    Route{kLoad, kPost},
    Route{kReset, kPost},
    Route{kModels, "GET, HEAD, OPTIONS"},
    Route{kHealthPath, kGet},
    Route{kMetrics, kGet},
    Route{kStatsPath, kGet},
    Route{kVersion, kGet},
    Route{kOpenApi, kGet},
    Route{"/", kGet},
};

const Route* find_route(std::string_view path) {
  const auto* const route = std::ranges::find(kRoutes, path.starts_with(kOneModel) ? kModels : path, &Route::path);
  return route == kRoutes.end() ? nullptr : route;
}

std::string describe_missing_route(std::string_view path) {
  std::vector<std::string> paths(kRoutes.size());
  std::ranges::transform(kRoutes, paths.begin(), [](const Route& route) { return std::string(route.path); });
  std::string advice(advise_on_missing_route(path));
  if (path == "/docs") advice = did_you_mean("/openapi.json");
  if (path.starts_with("/v1/") && find_route(path.substr(3)) != nullptr) advice = did_you_mean(path.substr(3));
  return fmt::format("there is no route {}{}", printable(path), advice.empty() ? did_you_mean(path, paths) : advice);
}

bool takes(const Route& route, std::string_view method) {
  return fmt::format(", {},", route.methods).find(fmt::format(" {},", method)) != std::string::npos;
}

// For a request that is about to wait for long, so that others can be prepared meanwhile.
void park(request::MemoryShare& working, request::MemoryShare& held) {
  if (!held.try_resize(working.bytes())) throw std::bad_alloc();
  working.clear();
}

// Clients write the slash in a model's name as %2F.
std::string model_in(std::string_view path) {
  return decode_percents(path.substr(std::min(kOneModel.size(), path.size())));
}

}  // namespace

Outcome Service::handle(Inquiry& inquiry) const {
  const std::string_view method = inquiry.method, path = inquiry.path;
  const Protocol protocol = protocol_of(path);
  const Route* route = find_route(path);
  if (route == nullptr) return error_response(protocol, 404, describe_missing_route(path));
  if (!takes(*route, method)) {
    Response refusal = error_response(
        protocol, 405, fmt::format("{} takes {}, found {}", printable(path), route->methods, printable(method)));
    refusal.allow = route->methods;
    return refusal;
  }
  try {
    return answer(inquiry);
  } catch (const std::exception&) {
    return error_response(protocol, std::current_exception());
  }
}

bool Service::may_block(std::string_view path) {
  const Route* route = find_route(path);
  return path.starts_with(kModels) || path == kOllamaTags || path == kOllamaPs ||
         (route != nullptr && route->respond != nullptr);
}

const ApiSettings& Service::settings_of(const std::string& model) const {
  const auto own = own_settings_.find(model);
  return own == own_settings_.end() ? settings_ : own->second;
}

void Service::count_error(const std::string& model, int status) const {
  errors_.add(model.empty() ? host_.pinned_name() : model, status);
}

Outcome Service::answer(Inquiry& inquiry) const {
  const std::string_view path = inquiry.path;
  if (path == "/") return Response{.body = std::string(kBuiltPage.html), .content_type = kPageType};
  if (path == kVersion) return Response{200, dump_json({{"version", version()}})};
  if (path == kOpenApi) return Response{200, std::string(kOpenApiDescription)};
  if (!is_ready_) fail(ErrorKind::kUnavailable, "the model is still loading");
  if (host_.is_stopping()) fail(ErrorKind::kUnavailable, "the server is stopping");
  if (path == kReset) host_.reset();
  if (path == kHealthPath) host_.check_health();
  if (path == kHealthPath || path == kReset) return Response{200, R"({"status":"ok"})"};
  if (path.starts_with(kModels))
    return suggesting_models(model_in(path), [&] { return list_models(host_, model_in(path), started_); });
  if (path == kOllamaTags || path == kOllamaPs) return list_ollama_models(host_, path == kOllamaPs);
  if (path == kOllamaVersion) return ollama_version();
  if (path == kStatsPath) return stats_response(host_, inquiry.cache_scope);
  if (path == kMetrics) return metrics_response(host_.figures(), errors_);
  return answer_from_body(inquiry);
}

Outcome Service::answer_from_body(Inquiry& inquiry) const {
  const bool is_post = inquiry.method == kPost;
  request::MemoryShare working(memory_.working);
  if (is_post) working.await(request::working_bytes_for(inquiry.body));
  Json body = request::parse_object(is_post ? std::move(inquiry.body) : "{}");
  if (const auto translate = find_route(inquiry.path)->translate) translate(body);
  const std::string name = read_text(body, "model").value_or("");
  return suggesting_models(name, [&] { return answer_for_name(inquiry, std::move(body), name, working); });
}

Outcome Service::suggesting_models(const std::string& name, const std::function<Outcome()>& work) const try {
  return work();
} catch (const Error& error) {
  const bool is_no_hub_id = !host_.is_pinned() && error.field() == "model";
  if (error.kind() != ErrorKind::kDownloadRefused && !is_no_hub_id) throw;
  std::vector<std::string> known;
  for (const ModelHost::Listing& listing : host_.list()) known.push_back(listing.name);
  if (!host_.is_pinned()) add_well_known_models(name, known);
  throw Error(error.kind(), error.what() + suggest_model(name, known), error.field());
}

Outcome Service::answer_for_name(Inquiry& inquiry, Json body, const std::string& name,
                                 request::MemoryShare& working) const {
  const bool is_load = inquiry.path == kLoad, is_ollama = find_route(inquiry.path)->translate != nullptr;
  if (inquiry.path == kOllamaShow) return show_ollama_model(host_.find(name));
  const bool is_empty = is_ollama && is_empty_ollama_request(body);
  if (is_empty && ollama_keep_alive(body) == 0.0 && !host_.find(name).is_loaded())
    return answer_empty_ollama_request(body, name);
  if (is_load && name.empty() && !host_.is_pinned()) return Response{422, R"({"detail":"'model' is required"})"};
  const std::shared_ptr<const ModelClaim> claim = host_.claim(name, task_of(inquiry.path, body));
  if (is_load) return report_load(claim, name, inquiry.notify);
  if (is_ollama && ollama_keep_alive(body)) claim->keep_for(*ollama_keep_alive(body));
  await_model(*claim, working);
  inquiry.model = claim->model().name;
  if (is_empty) return answer_empty_ollama_request(body, inquiry.model);
  request::MemoryShare parked(memory_.held);
  if (find_route(inquiry.path)->pool != nullptr) park(working, parked);  // since it runs to its end on this thread
  return answer_with_model(inquiry, std::move(body), claim);
}

// The load may wait for another model's replies, which need working memory to end.
void Service::await_model(const ModelClaim& claim, request::MemoryShare& working) const {
  if (claim.loading().is_ready()) return;
  request::MemoryShare parked(memory_.held);
  park(working, parked);
  claim.loading().wait();
  working.await(parked.bytes());
}

Outcome Service::answer_with_model(const Inquiry& inquiry, Json body,
                                   const std::shared_ptr<const ModelClaim>& claim) const {
  const Route& route = *find_route(inquiry.path);
  const ServedModel& model = claim->model();
  const std::string cache_scope = claim->scope_since_reset(inquiry.cache_scope);
  const std::string named = read_text(body, "model").value_or("");
  const ApiSettings& settings = settings_of(model.name);
  const std::string adapter = host_.adapter_named(named).value_or(settings.adapter_in_place_of(named, model.name));
  if (!adapter.empty()) body["model"] = adapter;
  Context context{model.engine(), adapter.empty() ? model.name : adapter, settings, {}, inquiry.user_agent};
  if (route.pool != nullptr) return route.pool(body, {*model.loaded.engine, context.model, cache_scope, memory_.held});
  if (!route.images.empty()) {
    const std::string salt = request::scoped_salt(cache_scope, read_text(body, "cache_salt").value_or(""));
    context.pictures = images_.read(body, context.engine,
                                    {.key = route.images, .needs_pixels = route.respond == nullptr, .salt = salt});
  }
  if (route.respond != nullptr) return route.respond(body, context);

  const Json* tools = find_member(body, "tools");
  const std::uint64_t tool_bytes = tools == nullptr ? 0 : request::working_bytes_for(dump_json(*tools)) / 2;
  std::variant<Response, Generation> asked =
      route.path == kDecisions ? read_decisions(body, context, model.decisions) : route.read(body, context);
  if (auto* refusal = std::get_if<Response>(&asked)) return std::move(*refusal);
  body = nullptr;
  auto& generation = std::get<Generation>(asked);
  generation.request.cache_scope = cache_scope;
  generation.request.may_share_scope = inquiry.may_share_scope;
  generation.request.options.adapter = adapter;
  request::Job job = request::prepare(std::move(generation.request), context.engine);
  check_reply_size(generation, job, context.engine.tokenizer(context.model));
  if (route.only_renders) return rendered_prompt(job);
  return start_generation({claim, inquiry.notify, inquiry.cache_scope, memory_, tool_bytes}, std::move(generation),
                          std::move(job));
}

}  // namespace braid::api
