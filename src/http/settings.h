// Who may use a server, and how much of it.
#pragma once

#include <string>
#include <vector>

namespace braid::http {

// The field of the Error of a server that cannot listen.
inline constexpr const char* kAddressField = "address";

struct Settings {
  std::string host = "localhost";
  int port = 8000;                         // 0 picks a free one
  std::vector<std::string> api_keys;       // none means that anybody may
  std::vector<std::string> allowed_hosts;  // besides the loopback names
  std::string blank_key_variable;          // one that is set and holds nothing, so a key was probably meant
  bool enables_cors = false;
  bool logs_requests = false;  // every one, and its body at the debug level
  int max_connections = 8192;
  double client_timeout_seconds = 30;
  double drain_timeout_seconds = 25;  // with the last replies' 3, within the 30 that Kubernetes waits
};

}  // namespace braid::http
