// The routes: from a method, a path and a body to a response, with no socket in sight.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "api/exchange.h"

namespace braid::api {

// Any thread may call any member.
class Service {
 public:
  using Result = std::variant<Response, std::unique_ptr<Exchange>>;

  // `model` is the name that replies carry.
  explicit Service(std::string model);

  // Until then every route answers 503. The engine outlives all exchanges.
  void set_ready(Engine& engine) { engine_ = &engine; }

  // A POST may take long, since it parses, renders and tokenises. Other methods do not. `notify` is for the Exchange.
  Result handle(std::string_view method, std::string_view path, std::string_view body,
                std::function<void()> notify) const;

 private:
  Response list_models(const Engine& engine, std::string_view path) const;

  std::string model_;
  std::int64_t started_;
  std::atomic<Engine*> engine_ = nullptr;
};

}  // namespace braid::api
