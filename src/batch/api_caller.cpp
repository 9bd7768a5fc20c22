#include "batch/api_caller.h"

#include <utility>

namespace braid::batch {
namespace {

// Takes `outcome` as far as it goes without waiting.
std::optional<api::Response> response_of(api::Outcome& outcome) try {
  if (auto* response = std::get_if<api::Response>(&outcome)) return std::move(*response);
  api::Exchange& exchange = *std::get<std::unique_ptr<api::Exchange>>(outcome);
  exchange.poll();
  return exchange.finished() ? std::optional(exchange.whole()) : std::nullopt;
} catch (const std::exception& error) {
  return api::error_response(api::Protocol::kOpenAi, 500, error.what());
}

}  // namespace

ApiCaller::ApiCaller(ModelHost& host, const request::Defaults& defaults, request::ImageSettings images,
                     Receiver receiver)
    : service_(host, {defaults}, std::move(images)), receiver_(std::move(receiver)) {
  service_.set_ready();
  doorbell_->caller = this;
}

ApiCaller::~ApiCaller() {
  const std::scoped_lock lock(doorbell_->mutex);
  doorbell_->caller = nullptr;
}

void ApiCaller::post(std::int64_t number, std::string_view path, std::string_view body) {
  const api::Notify notify = [doorbell = doorbell_, number] {
    const std::scoped_lock lock(doorbell->mutex);
    if (ApiCaller* caller = doorbell->caller) caller->worker_.post([caller, number] { caller->advance(number); });
  };
  // A job must be copyable.
  api::Inquiry inquiry{"POST", std::string(path), std::string(body), {}, notify};
  inquiry.may_share_scope = false;
  const auto outcome = std::make_shared<api::Outcome>(service_.handle(inquiry));
  worker_.post([this, number, outcome] {
    unfinished_.emplace(number, std::move(*outcome));
    advance(number);
  });
}

void ApiCaller::advance(std::int64_t number) {
  const auto found = unfinished_.find(number);
  if (found == unfinished_.end()) return;  // notified early or late
  std::optional<api::Response> response = response_of(found->second);
  if (!response) return;
  unfinished_.erase(found);
  receiver_(number, std::move(*response));
}

}  // namespace braid::batch
