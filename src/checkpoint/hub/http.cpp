#include "checkpoint/hub/http.h"

#include <curl/curl.h>

#include <array>
#include <charconv>
#include <exception>

#include "base/ascii.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/numbers.h"
#include "braid/version.h"

namespace braid::hub {
namespace {

constexpr std::size_t kMaxIgnoredBytes = kMiB;  // of a reply's headers, and of a body that nobody reads

// One request under way. libcurl calls it from C, so exceptions wait here until it has returned.
class Exchange {
 public:
  explicit Exchange(const BodyReader& read_body) : read_body_(read_body) {}

  template <bool (Exchange::*Take)(std::string_view)>
  static std::size_t callback(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    auto& exchange = *static_cast<Exchange*>(self);
    try {
      return (exchange.*Take)({data, size}) ? size : 0;
    } catch (...) {
      exchange.error_ = std::current_exception();
      return 0;
    }
  }

  bool take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {
      reply_ = {};  // an interim reply may have come first
      const std::string_view status = trimmed(line.substr(line.find(' ') + 1));
      std::from_chars(status.data(), status.data() + status.size(), reply_.status);
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      reply_.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
    }
    return within_limit(line);
  }

  bool take_body(std::string_view bytes) {
    return reply_.is_success() && read_body_ ? read_body_(reply_, bytes) : within_limit(bytes);
  }

  Reply finish(std::string failure) {
    if (error_) std::rethrow_exception(error_);
    reply_.failure = std::move(failure);
    return std::move(reply_);
  }

 private:
  bool within_limit(std::string_view bytes) { return (ignored_bytes_ += bytes.size()) <= kMaxIgnoredBytes; }

  const BodyReader& read_body_;
  Reply reply_;
  std::size_t ignored_bytes_ = 0;
  std::exception_ptr error_;
};

std::string url_part(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return {};
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text;
}

// curl_easy_perform() would look up only once a second while nothing arrives.
CURLcode perform_interruptibly(CURLM* connections, CURL* curl) {
  constexpr int kPollMilliseconds = 50;
  CURLMcode state = curl_multi_add_handle(connections, curl);
  for (int running = 1; state == CURLM_OK && running > 0 && !is_interrupted();) {
    state = curl_multi_perform(connections, &running);
    if (state == CURLM_OK && running > 0) state = curl_multi_poll(connections, nullptr, 0, kPollMilliseconds, nullptr);
  }
  int waiting = 0;
  const CURLMsg* const done = curl_multi_info_read(connections, &waiting);
  const CURLcode result = done != nullptr ? done->data.result : CURLE_FAILED_INIT;
  curl_multi_remove_handle(connections, curl);
  return result;
}

CURL* make_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* handle = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (handle == nullptr) fail(ErrorKind::kSystem, "libcurl does not start");
  return handle;
}

}  // namespace

std::optional<Url> parse_url(const std::string& text, const Url* base) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  if (base != nullptr) curl_url_set(url.get(), CURLUPART_URL, base->text.c_str(), 0);
  if (curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK) return std::nullopt;
  const std::string scheme = lower_case(url_part(url.get(), CURLUPART_SCHEME));
  if (scheme != "http" && scheme != "https") return std::nullopt;
  const std::string port = url_part(url.get(), CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  const std::string host = lower_case(url_part(url.get(), CURLUPART_HOST));
  return Url{url_part(url.get(), CURLUPART_URL),
             fmt::format("{}://{}{}{}", scheme, host, port.empty() ? "" : ":", port), host,
             url_part(url.get(), CURLUPART_PORT, CURLU_DEFAULT_PORT)};
}

std::string escape_url(std::string_view text, std::string_view kept) {
  constexpr std::string_view kUnreserved = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
  std::string result;
  for (const char c : text) {
    const bool stays = kUnreserved.find(c) != std::string_view::npos || kept.find(c) != std::string_view::npos;
    result += stays ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return result;
}

std::string unescape_url(std::string_view text) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                           std::from_chars(&text[at + 1], &text[at + 1] + 2, byte, 16).ptr == &text[at + 1] + 2;
    result += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  return result;
}

std::string Reply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

std::optional<std::uint64_t> Reply::number(const std::string& name, std::string_view prefix) const {
  const std::string text = header(name);
  const std::size_t at = text.find(prefix);
  std::uint64_t value = 0;
  if (at == std::string::npos ||
      std::from_chars(text.data() + at + prefix.size(), text.data() + text.size(), value).ec != std::errc()) {
    return std::nullopt;
  }
  return value;
}

HttpSession::HttpSession(const Settings& settings)
    : handle_(make_handle(), curl_easy_cleanup),
      connections_(curl_multi_init(), [](void* connections) { curl_multi_cleanup(connections); }),
      metadata_timeout_(settings.metadata_timeout),
      stall_timeout_(settings.stall_timeout) {
  CURL* curl = handle_.get();
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("braid/{}", version()).c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, static_cast<long>(512 * kKiB));
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // an interrupt does not wait for a slow name server
#endif
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Exchange::callback<&Exchange::take_header>);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Exchange::callback<&Exchange::take_body>);
  if (!settings.certificate_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings.certificate_file.c_str());
  if (!settings.certificate_folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, settings.certificate_folder.c_str());
}

Reply HttpSession::send(const Url& url, const std::vector<std::string>& headers, const BodyReader& read_body,
                        std::optional<std::chrono::steady_clock::time_point> deadline) {
  curl_easy_setopt(handle_.get(), CURLOPT_HTTPGET, 1L);
  if (!read_body) curl_easy_setopt(handle_.get(), CURLOPT_NOBODY, 1L);
  return perform(url, headers, read_body, deadline);
}

Reply HttpSession::post(const Url& url, const std::string& form, const BodyReader& read_body) {
  curl_easy_setopt(handle_.get(), CURLOPT_NOBODY, 0L);
  curl_easy_setopt(handle_.get(), CURLOPT_COPYPOSTFIELDS, form.c_str());
  return perform(url, {}, read_body, std::nullopt);
}

Reply HttpSession::perform(const Url& url, const std::vector<std::string>& headers, const BodyReader& read_body,
                           std::optional<std::chrono::steady_clock::time_point> deadline) {
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> lines(
      curl_slist_append(nullptr, "Accept-Encoding: identity"), curl_slist_free_all);
  for (const std::string& line : headers) curl_slist_append(lines.get(), line.c_str());

  Exchange exchange(read_body);
  std::array<char, CURL_ERROR_SIZE> detail{};
  const long timeout_seconds = (read_body ? stall_timeout_ : metadata_timeout_).count();
  CURL* curl = handle_.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.text.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, lines.get());
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, timeout_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, timeout_seconds);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, read_body ? 0L : timeout_seconds);
  if (deadline) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline - std::chrono::steady_clock::now());
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, std::max<long>(left.count(), 1));
  }
  const CURLcode result = perform_interruptibly(connections_.get(), curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);  // closing a connection may write to it
  check_interrupt();
  if (result == CURLE_OK) return exchange.finish({});
  return exchange.finish(printable(detail[0] != '\0' ? detail.data() : curl_easy_strerror(result), CURL_ERROR_SIZE));
}

}  // namespace braid::hub
