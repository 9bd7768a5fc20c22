#include "checkpoint/hub/client.h"

#include <chrono>

#include "base/ascii.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/hub/login.h"

namespace braid::hub {
namespace {

constexpr int kMaxRedirects = 20, kMaxPages = 200;
constexpr std::size_t kMaxPageBytes = 16 << 20;
constexpr std::chrono::milliseconds kFirstWait{250};  // it doubles with each retry
constexpr std::uint64_t kMaxWaitSeconds = 60;         // a hub that asks for more has refused

Url parse_endpoint(const std::string& endpoint) {
  std::optional<Url> url = parse_url(endpoint + "/");
  if (!url) {
    fail(ErrorKind::kInvalidArgument, "HF_ENDPOINT must be an http:// or https:// address, found '{}'",
         printable(endpoint));
  }
  return std::move(*url);
}

std::string etag_of(const Reply& reply) {
  std::string etag = reply.header(reply.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

RemoteFile describe_file(const std::string& name, const Url& url, const Reply& reply) {
  RemoteFile file{name, url, reply.header("x-repo-commit"), etag_of(reply), reply.number("x-linked-size")};
  if (!file.size_bytes && reply.is_success()) file.size_bytes = reply.number("content-length");
  for (const auto& [header, value] : {std::pair{"X-Repo-Commit", file.commit}, std::pair{"ETag", file.etag}}) {
    if (value.empty()) {
      fail(ErrorKind::kDownloadRefused, "{} does not answer like the hub: its reply for {} has no {} header",
           url.origin, printable(name), header);
    }
    if (!is_safe_name(value)) {
      fail(ErrorKind::kDownloadRefused, "{} gave an invalid {} for {}: '{}'", url.origin, header, printable(name),
           printable(value));
    }
  }
  return file;
}

std::optional<std::uint64_t> requested_wait_seconds(const Reply& reply) {
  // Every reply may carry RateLimit, but only a 429 means to wait for it.
  const std::optional<std::uint64_t> reset = reply.status == 429 ? reply.number("ratelimit", "t=") : std::nullopt;
  return reset ? reset : reply.number("retry-after");
}

bool may_pass(const Reply& reply) {
  const int status = reply.status;
  if (status == 0 || reply.is_success()) return true;
  return (status == 408 || status == 429 || status == 500 || status == 502 || status == 503 || status == 504) &&
         reply.header("x-error-code") != "EgressLimitReached" &&
         requested_wait_seconds(reply).value_or(0) <= kMaxWaitSeconds;
}

std::string_view meaning_of(const Reply& reply, bool has_token) {
  const std::string code = reply.header("x-error-code");
  if (code == "RevisionNotFound") return "there is no such revision";
  if (code == "EntryNotFound") return "there is no such file";
  if (code == "EgressLimitReached") return "the limit on downloads is reached";
  if (code == "GatedRepo") return "the model is gated. Ask for access on its page, and set HF_TOKEN";
  if (has_token && lower_case(reply.header("x-error-message")).find("invalid credentials") != std::string::npos) {
    return "the token is not valid. Check HF_TOKEN or the saved token";
  }
  if (code == "RepoNotFound" || reply.status == 401) {
    return has_token ? "the model was not found, or is private and the token does not give access"
                     : "the model was not found, or is private and needs HF_TOKEN";
  }
  if (reply.status == 403) return has_token ? "the token lacks permission" : "access is forbidden";
  if (reply.status == 429) return "too many requests";
  return reply.status == 404 ? "not found" : "the server failed";
}

void read_page(const std::string& body, const std::string& origin, std::vector<ListedFile>& files) try {
  for (const Json& entry : parse_json(body)) {
    const std::string path = entry.at("path");
    if (entry.value("type", "file") != "file" || !is_safe_path(path)) continue;
    files.push_back({path, std::nullopt});
    if (const Json* size = find_member(entry, "size"); size != nullptr && size->is_number_integer())
      files.back().size_bytes = size->get<std::uint64_t>();
  }
} catch (const std::exception&) {
  fail(ErrorKind::kDownloadRefused, "{} does not answer like the hub: its list of files cannot be read", origin);
}

// Only at the same origin, which alone may see the token.
std::optional<Url> next_page(const Reply& reply, const Url& url) {
  const std::string link = reply.header("link");
  const std::size_t relation = link.find("rel=\"next\""), open = link.rfind('<', relation);
  if (relation == std::string::npos || open == std::string::npos) return std::nullopt;
  const std::optional<Url> next = parse_url(link.substr(open + 1, link.find('>', open) - open - 1), &url);
  return next && next->origin == url.origin ? next : std::nullopt;
}

}  // namespace

Client::Client(const Settings& settings, std::string repository)
    : session_(settings),
      endpoint_(parse_endpoint(settings.endpoint)),
      token_(fresh_token(settings, endpoint_, session_)),
      repository_(std::move(repository)) {}

Lookup Client::look_up(const std::string& revision, const std::string& name, int retries) {
  const Url url{
      fmt::format("{}{}/resolve/{}/{}", endpoint_.text, repository_, escape_url(revision), escape_url(name, "/")),
      endpoint_.origin};
  for (int retry = 0;; ++retry) {
    const Reply reply = follow(url, {}, {});
    if (reply.failure.empty() && (reply.is_success() || reply.is_redirect())) return {describe_file(name, url, reply)};
    const std::string code = reply.header("x-error-code");
    if (code == "EntryNotFound" || (code.empty() && reply.status == 404)) return {std::nullopt, !code.empty()};
    wait_or_fail(reply, name, retry, retries);
  }
}

std::vector<ListedFile> Client::list_files(const std::string& revision, int retries) {
  std::vector<ListedFile> files;
  std::optional<Url> url =
      Url{fmt::format("{}api/models/{}/tree/{}?recursive=true", endpoint_.text, repository_, escape_url(revision)),
          endpoint_.origin};
  for (int pages = 0, retry = 0; url;) {
    std::string body;
    const Reply reply = follow(
        *url, {}, [&](const Reply&, std::string_view bytes) { return body.append(bytes).size() < kMaxPageBytes; });
    if (!reply.is_success() || !reply.failure.empty()) {
      wait_or_fail(reply, "the list of files", retry++, retries);
      continue;
    }
    read_page(body, endpoint_.origin, files);
    url = next_page(reply, *url);
    if (++pages > kMaxPages) fail(ErrorKind::kDownloadRefused, "its list of files has more than {} pages", kMaxPages);
  }
  return files;
}

Reply Client::get(const RemoteFile& file, std::uint64_t offset, std::optional<std::uint64_t> end,
                  const BodyReader& read_body) {
  // Each try starts at the hub, because the signed address that it redirects to expires.
  return follow(file.url, {fmt::format("Range: bytes={}-{}", offset, end ? std::to_string(*end - 1) : "")}, read_body);
}

// A HEAD request stops at the redirect that describes the file, since the store behind it has etags of its own.
Reply Client::follow(Url url, const std::vector<std::string>& headers, const BodyReader& read_body) {
  std::vector<std::string> authorized = headers;
  if (!token_.empty()) authorized.push_back("Authorization: Bearer " + token_);
  bool is_at_hub = true;
  std::string commit;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    Reply reply = session_.send(url, is_at_hub ? authorized : headers, read_body);
    commit = reply.headers.try_emplace("x-repo-commit", commit).first->second;
    if (!reply.is_redirect()) return reply;

    std::optional<Url> next = parse_url(reply.header("location"), &url);
    if (!next) fail(ErrorKind::kDownloadRefused, "{} redirects to an address that is not http or https", url.origin);
    const bool leaves = next->origin != url.origin;
    if (!read_body && (reply.headers.contains("x-linked-etag") || (leaves && reply.headers.contains("etag")))) {
      return reply;
    }
    is_at_hub = is_at_hub && !leaves;
    url = std::move(*next);
  }
  fail(ErrorKind::kDownloadRefused, "{} redirects more than {} times", endpoint_.origin, kMaxRedirects);
}

void Client::wait_or_fail(const Reply& reply, const std::string& name, int retry, int retries) const {
  if (retry >= retries || !may_pass(reply)) throw Error(ErrorKind::kDownloadRefused, explain(reply, name));
  const std::chrono::milliseconds asked = std::chrono::seconds(requested_wait_seconds(reply).value_or(0));
  const std::chrono::milliseconds wait = std::max(asked, kFirstWait * (1 << retry));
  if (asked.count() > 0) log(LogLevel::kWarning, "{}. Trying again in {} s", explain(reply, name), wait.count() / 1000);
  sleep_interruptibly(wait);
}

std::string Client::explain(const Reply& reply, const std::string& name) const {
  if (reply.status == 0) return fmt::format("{} cannot be reached: {}", endpoint_.origin, reply.failure);
  if (reply.is_success()) return fmt::format("the transfer of {} broke off: {}", printable(name), reply.failure);
  std::string detail = fmt::format("HTTP {}", reply.status);
  for (const char* header : {"x-error-code", "x-error-message"}) {
    if (reply.headers.contains(header)) detail += ", " + printable(reply.header(header), 400);
  }
  if (const auto seconds = requested_wait_seconds(reply)) detail += fmt::format(", wait {} s", *seconds);
  return fmt::format("{} refused {} ({}): {}", endpoint_.origin, printable(name), detail,
                     meaning_of(reply, !token_.empty()));
}

}  // namespace braid::hub
