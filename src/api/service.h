// The routes: from a method, a path and a body to a response, with no socket in sight.
#pragma once

#include <atomic>
#include <ctime>
#include <map>
#include <string>

#include "api/common/generation.h"
#include "api/exchange.h"
#include "api/metrics/metrics.h"
#include "load/model_host.h"
#include "request/images/reader.h"
#include "request/memory_budget.h"

namespace braid::api {

inline constexpr std::string_view kHealthPath = "/health";

// A request as it came.
struct Inquiry {
  std::string method, path;
  std::string body;         // freed once it has been parsed
  std::string cache_scope;  // requests of different scopes share no cached prompt, and see none of each other's misses
  Notify notify;
  std::string model;            // the service sets it to the name of the model that took the request, if one did
  bool may_share_scope = true;  // see request::Request. Even on loopback, a client may be a gateway for many.
  std::string user_agent;
};

// Any thread may call any member.
class Service {
 public:
  // The host outlives it, and all that it returns.
  Service(ModelHost& host, ApiSettings settings, request::ImageSettings images = {})
      : host_(host), settings_(std::move(settings)), images_(std::move(images)) {}

  // In place of the constructor's, for the model of that name. It comes before set_ready().
  void set_settings(const std::string& model, ApiSettings settings) { own_settings_[model] = std::move(settings); }
  const ApiSettings& settings_of(const std::string& model) const;
  // Until then every route but the page, /version and /openapi.json answers 503.
  void set_ready() { is_ready_ = true; }

  // A POST may block for long: it waits for memory and for its model, and prepares its prompts. It polls for an
  // interrupt meanwhile. Other methods return at once, unless may_block() says otherwise.
  Outcome handle(Inquiry& inquiry) const;
  static bool may_block(std::string_view path);

  // For /metrics. `model` is that of the Inquiry.
  void count_error(const std::string& model, int status) const;
  // Of which bodies and replies take their shares.
  const std::shared_ptr<request::MemoryBudget>& held_memory() const { return memory_.held; }
  bool wants_trim() const { return memory_.held->wants_trim() || memory_.working->wants_trim(); }

 private:
  Outcome answer(Inquiry& inquiry) const;
  Outcome answer_from_body(Inquiry& inquiry) const;
  // If `work` finds no model called `name`, its error gains the name that was probably meant.
  Outcome suggesting_models(const std::string& name, const std::function<Outcome()>& work) const;
  Outcome answer_for_name(Inquiry& inquiry, Json body, const std::string& name, request::MemoryShare& working) const;
  void await_model(const ModelClaim& claim, request::MemoryShare& working) const;
  Outcome answer_with_model(const Inquiry& inquiry, Json body, const std::shared_ptr<const ModelClaim>& claim) const;

  ModelHost& host_;
  ApiSettings settings_;
  std::map<std::string, ApiSettings> own_settings_;
  std::int64_t started_ = std::time(nullptr);
  std::atomic<bool> is_ready_ = false;
  request::MemoryBudgets memory_;
  mutable ErrorCounts errors_;
  mutable request::ImageReader images_;
};

}  // namespace braid::api
