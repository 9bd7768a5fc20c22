// Decides from a request's head whether it may go on: its key, its Host and its Origin.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/response.h"
#include "http/settings.h"

namespace braid::http {

// A header that is absent is empty.
struct RequestHead {
  std::string_view method, path, host, origin, authorization, api_key;
  std::string_view wanted_headers;  // of a preflight
};

class Guard {
 public:
  // A web page can reach a server on loopback that nobody else can, so there Host and Origin are checked.
  Guard(const Settings& settings, bool is_on_loopback);

  std::optional<api::Response> refusal(const RequestHead& head) const;
  // Whether it needs no key.
  bool is_public(const RequestHead& head) const;
  // Names the prefix cache of its key, and does not give the key away. Empty if it has none.
  std::string cache_scope(const RequestHead& head) const;
  bool is_preflight(const RequestHead& head) const;
  // Whole lines, for every response to it.
  std::string cors_headers(const RequestHead& head) const;

 private:
  using Digest = std::array<unsigned char, 32>;

  bool is_own_host(std::string_view authority) const;
  bool is_own_origin(const RequestHead& head) const;
  std::optional<Digest> key_of(const RequestHead& head) const;

  std::vector<Digest> keys_;
  std::vector<std::string> hosts_;
  bool checks_names_;
  bool enables_cors_;
};

}  // namespace braid::http
