#include "checkpoint/hub/login.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <map>
#include <sstream>

#include "base/ascii.h"
#include "base/atomic_file.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/numbers.h"
#include "checkpoint/hub/cache.h"

namespace braid::hub {
namespace {

constexpr std::int64_t kMarginSeconds = std::int64_t{24} * 3600;

using Login = std::map<std::string, std::string>;  // "hf_token", and perhaps "refresh_token" and "expires_at"
using Logins = std::map<std::string, Login>;       // by the token's name

Logins read_logins(const std::filesystem::path& file) {
  Logins logins;
  if (!is_present(file)) return logins;
  std::istringstream lines(read_text_file(file, kMiB));
  Login* login = nullptr;
  for (std::string whole; std::getline(lines, whole);) {
    const std::string_view line = trimmed(whole);
    const std::size_t equals = line.find('=');
    if (line.starts_with('[') && line.ends_with(']')) {
      login = &logins[std::string(line.substr(1, line.size() - 2))];
    } else if (login != nullptr && equals != std::string_view::npos) {
      (*login)[std::string(trimmed(line.substr(0, equals)))] = trimmed(line.substr(equals + 1));
    }
  }
  return logins;
}

std::string text_of(const Logins& logins) {
  std::string text;
  for (const auto& [name, login] : logins) {
    text += fmt::format("[{}]\n", name);
    for (const auto& [key, value] : login) text += fmt::format("{} = {}\n", key, value);
    text += '\n';
  }
  return text;
}

void write_secret(const std::filesystem::path& path, const std::string& text) {
  AtomicFile file(std::filesystem::weakly_canonical(path));
  file.append(std::as_bytes(std::span(text)));
  file.commit();
}

std::string field_of(const Login& login, const std::string& key) { return login.contains(key) ? login.at(key) : ""; }

std::int64_t unix_seconds() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

bool expires_soon(const Login& login) {
  const std::string text = field_of(login, "expires_at");
  std::int64_t expiry = 0;
  return std::from_chars(text.data(), text.data() + text.size(), expiry).ec == std::errc() &&
         !field_of(login, "refresh_token").empty() && expiry <= unix_seconds() + kMarginSeconds;
}

// Empty unless the member is fit for a header and for a line of the file.
std::string token_in(const Json& answer, std::string_view key) {
  const Json* value = find_member(answer, key);
  const std::string token = value != nullptr && value->is_string() ? value->get<std::string>() : "";
  return is_one_word(token) ? token : "";
}

Login renew(const Login& old, const Settings& settings, const Url& endpoint, HttpSession& session) {
  std::string body;
  const Reply reply =
      session.post({endpoint.text + "oauth/token", endpoint.origin},
                   fmt::format("grant_type=refresh_token&refresh_token={}&client_id={}",
                               escape_url(old.at("refresh_token")), escape_url(settings.login_client_id)),
                   [&](const Reply&, std::string_view bytes) { return body.append(bytes).size() < kMiB; });
  const Json answer = try_parse_json(body).value_or(Json());
  Login login{{"hf_token", token_in(answer, "access_token")}, {"refresh_token", token_in(answer, "refresh_token")}};
  if (reply.status == 400 || reply.status == 401)
    fail(ErrorKind::kDownloadRefused, "the login has expired or was revoked. Run 'hf auth login'");
  if (login["hf_token"].empty()) {
    fail(ErrorKind::kDownloadRefused, "{} gave no new one ({})", endpoint.origin,
         reply.failure.empty() ? fmt::format("HTTP {}", reply.status) : reply.failure);
  }
  if (login["refresh_token"].empty()) login["refresh_token"] = old.at("refresh_token");
  if (const Json* seconds = find_member(answer, "expires_in"); seconds != nullptr && seconds->is_number())
    login["expires_at"] = std::to_string(unix_seconds() + std::llround(std::clamp(seconds->get<double>(), 0.0, 1e12)));
  return login;
}

}  // namespace

std::string fresh_token(const Settings& settings, const Url& endpoint, HttpSession& session) {
  std::string token = settings.token;
  if (token.empty() || settings.token_file.empty()) return token;
  const std::filesystem::path store = settings.token_file.parent_path() / "stored_tokens";
  try {
    const Logins before = read_logins(store);
    const auto active = std::ranges::find_if(
        before, [&](const Logins::value_type& entry) { return field_of(entry.second, "hf_token") == token; });
    if (active == before.end() || !expires_soon(active->second)) return token;

    // A refresh token may be good only once, so whoever comes second takes the result of the first.
    const FileLock lock(store.string() + ".lock");
    Logins logins = read_logins(store);
    Login& login = logins[active->first];
    if (const std::string current = field_of(login, "hf_token"); current != token)
      return current.empty() || !is_one_word(current) ? token : current;
    login = renew(active->second, settings, endpoint, session);
    token = login["hf_token"];
    write_secret(store, text_of(logins));
    if (trimmed(read_text_file(settings.token_file, kMiB)) == settings.token) write_secret(settings.token_file, token);
  } catch (const Error& error) {
    log(LogLevel::kWarning, "the hub token could not be {}: {}", token == settings.token ? "renewed" : "saved",
        error.what());
  }
  return token;
}

}  // namespace braid::hub
