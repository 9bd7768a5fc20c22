#include "http/guard.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "base/ascii.h"
#include "base/error.h"

namespace braid::http {
namespace {

// Digests are compared, so that the time taken tells nothing of a key, not even its length.
std::array<unsigned char, SHA256_DIGEST_LENGTH> digest_of(std::string_view key) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return digest;
}

// With its colon, or empty.
std::string_view port_of(std::string_view authority) {
  const std::size_t colon = authority.find_last_not_of("0123456789");
  return colon != std::string_view::npos && authority[colon] == ':' ? authority.substr(colon) : "";
}

std::string name_of(std::string_view authority) {
  authority.remove_suffix(port_of(authority).size());
  if (authority.ends_with('.')) authority.remove_suffix(1);
  return lower_case(authority);
}

bool is_loopback_name(const std::string& name) {
  if (in_addr address{}; inet_pton(AF_INET, name.c_str(), &address) == 1)
    return name.starts_with("127.") || name == "0.0.0.0";
  return name == "localhost" || name.ends_with(".localhost") || name == "[::1]";
}

}  // namespace

Guard::Guard(const Settings& settings, bool is_on_loopback)
    : hosts_{name_of(settings.host)}, checks_names_(is_on_loopback), enables_cors_(settings.enables_cors) {
  for (const std::string& key : settings.api_keys) keys_.push_back(digest_of(key));
  for (const std::string& host : settings.allowed_hosts) hosts_.push_back(name_of(host));
}

std::optional<api::Response> Guard::refusal(const RequestHead& head) const {
  const api::Protocol protocol = api::protocol_of(head.path);
  if (checks_names_ && !head.host.empty() && !is_own_host(head.host)) {
    return api::error_response(
        protocol, 403,
        fmt::format("the Host '{}' is not this server's; --allowed-host adds one", printable(head.host)));
  }
  if (checks_names_ && !head.origin.empty() && !enables_cors_ && !is_own_origin(head)) {
    return api::error_response(
        protocol, 403,
        fmt::format("the Origin '{}' is not this server's; --enable-cors allows any", printable(head.origin)));
  }
  if (keys_.empty() || is_public(head) || key_of(head)) return std::nullopt;
  return api::error_response(
      protocol, 401, "the API key is missing or wrong; send it as 'Authorization: Bearer KEY' or 'x-api-key: KEY'", {},
      "invalid_api_key");
}

bool Guard::is_public(const RequestHead& head) const {
  return head.path == "/health" || head.path == "/" || is_preflight(head);
}

// Entries on disk are found by it, so it must stay the same in later releases.
std::string Guard::cache_scope(const RequestHead& head) const {
  const std::optional<Digest> key = key_of(head);
  if (!key) return {};
  const Digest digest = digest_of("cache scope " + std::string(key->begin(), key->end()));
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

bool Guard::is_preflight(const RequestHead& head) const {
  return enables_cors_ && head.method == "OPTIONS" && !head.origin.empty();
}

std::string Guard::cors_headers(const RequestHead& head) const {
  if (!enables_cors_ || head.origin.empty()) return {};
  const std::string headers = fmt::format(
      "Access-Control-Allow-Origin: {}\r\nAccess-Control-Allow-Credentials: true\r\nVary: Origin\r\n", head.origin);
  if (!is_preflight(head)) return headers + "Access-Control-Expose-Headers: x-request-id, Retry-After\r\n";
  return fmt::format(
      "{}Access-Control-Allow-Methods: GET, HEAD, POST, OPTIONS\r\nAccess-Control-Allow-Headers: "
      "{}\r\nAccess-Control-Max-Age: 600\r\n",
      headers, head.wanted_headers);
}

bool Guard::is_own_host(std::string_view authority) const {
  const std::string name = name_of(authority);
  return is_loopback_name(name) || std::ranges::find(hosts_, name) != hosts_.end();
}

// Another port of this machine is another origin.
bool Guard::is_own_origin(const RequestHead& head) const {
  if (!head.origin.starts_with("http://") && !head.origin.starts_with("https://")) return false;
  const std::string_view authority = head.origin.substr(head.origin.find('/') + 2);
  return is_own_host(authority) && (!is_loopback_name(name_of(authority)) || port_of(authority) == port_of(head.host));
}

std::optional<Guard::Digest> Guard::key_of(const RequestHead& head) const {
  constexpr std::string_view kScheme = "bearer ";
  const bool is_bearer = lower_case(head.authorization.substr(0, kScheme.size())) == kScheme;
  for (const std::string_view given :
       {is_bearer ? trimmed(head.authorization.substr(kScheme.size())) : "", head.api_key}) {
    const Digest digest = digest_of(given);
    for (const Digest& key : keys_) {
      if (CRYPTO_memcmp(key.data(), digest.data(), key.size()) == 0) return key;
    }
  }
  return std::nullopt;
}

}  // namespace braid::http
