#include "api/response.h"

#include <fmt/core.h>

#include <random>

#include "base/json.h"

namespace braid::api {

Response error_response(int status, std::string_view message, std::string_view field, std::string_view code) {
  const auto or_null = [](std::string_view text) { return text.empty() ? Json() : Json(text); };
  const Json error{{"message", message},
                   {"type", status < 500 ? "invalid_request_error" : "server_error"},
                   {"param", or_null(field)},
                   {"code", or_null(code)}};
  return {status, dump_json({{"error", error}})};
}

Response error_response(const Error& error) {
  switch (error.kind()) {
    case ErrorKind::kInvalidArgument:
      return error_response(400, error.what(), error.field());
    case ErrorKind::kPromptTooLong:
      return error_response(400, error.what(), error.field(), "context_length_exceeded");
    case ErrorKind::kUnavailable:
      return error_response(503, error.what());
    default:
      return error_response(500, error.what());
  }
}

std::string random_id() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

}  // namespace braid::api
