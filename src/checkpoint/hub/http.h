// Single HTTP requests over libcurl. Nothing here follows a redirect or tries twice.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/hub/settings.h"

namespace braid::hub {

struct Url {
  std::string text;
  std::string origin;  // scheme://host:port, which holds no password or signature and so may be shown
  std::string host;    // in lower case
  std::string port;    // also if it is the default

  // `place` is "host" or "host:port", in lower case.
  bool is_at(std::string_view place) const { return place == host || place == host + ':' + port; }
};

// `text` may be relative to `base`. Nothing unless the result is an http or https address.
std::optional<Url> parse_url(const std::string& text, const Url* base = nullptr);

// Percent-encodes all but letters, digits, "-._~" and the characters of `kept`.
std::string escape_url(std::string_view text, std::string_view kept = {});
// Leaves a "%" that two hexadecimal digits do not follow.
std::string unescape_url(std::string_view text);

struct Reply {
  int status = 0;                              // 0 if no answer came
  std::map<std::string, std::string> headers;  // by their names in lower case
  std::string failure;                         // why the exchange broke off, or empty

  // Empty if absent.
  std::string header(const std::string& name) const;
  // The whole number that follows the first `prefix` in a header.
  std::optional<std::uint64_t> number(const std::string& name, std::string_view prefix = {}) const;
  // Where in the file its body starts. Empty if it is a part, and does not say which.
  std::optional<std::uint64_t> first_byte() const { return status == 206 ? number("content-range", "bytes ") : 0; }
  bool is_success() const { return status / 100 == 2; }
  bool is_redirect() const { return status / 100 == 3 && headers.contains("location"); }
};

// Takes the body of a successful reply, piece by piece. Returns false to stop the transfer.
using BodyReader = std::function<bool(const Reply& reply, std::string_view bytes)>;

// Keeps its connections open between requests.
class HttpSession {
 public:
  explicit HttpSession(const Settings& settings);

  // GET, or HEAD if `read_body` is empty. `headers` are lines such as "Range: bytes=5-". Throws Interrupted.
  Reply send(const Url& url, const std::vector<std::string>& headers, const BodyReader& read_body,
             std::optional<std::chrono::steady_clock::time_point> deadline = {});
  // `form` is already escaped.
  Reply post(const Url& url, const std::string& form, const BodyReader& read_body);

 private:
  Reply perform(const Url& url, const std::vector<std::string>& headers, const BodyReader& read_body,
                std::optional<std::chrono::steady_clock::time_point> deadline);

  std::unique_ptr<void, void (*)(void*)> handle_;
  std::unique_ptr<void, void (*)(void*)> connections_;
  std::chrono::seconds metadata_timeout_;
  std::chrono::seconds stall_timeout_;
};

}  // namespace braid::hub
