// A whole response, and OpenAI's form of an error.
#pragma once

#include <string>
#include <string_view>

#include "braid/error.h"

namespace braid::api {

struct Response {
  int status = 200;
  std::string body;
  std::string allow;  // the methods of the route, for a 405
  std::string_view content_type = "application/json";
};

Response error_response(int status, std::string_view message, std::string_view field = {}, std::string_view code = {});
Response error_response(const Error& error);

// 32 hexadecimal digits.
std::string random_id();

}  // namespace braid::api
