#include "http/call.h"

#include <boost/beast/http/status.hpp>

#include "api/page/page.h"
#include "api/page/stats.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log_format.h"

namespace braid::http {
namespace {

constexpr std::size_t kReasonBytes = 400;

std::string head_of(const Call& call, bool is_last) {
  const auto words = boost::beast::http::obsolete_reason(boost::beast::http::int_to_status(call.status));
  return fmt::format("HTTP/1.1 {} {}\r\nx-request-id: {}\r\n{}{}{}", call.status,
                     std::string_view(words.data(), words.size()), call.id, call.cors_headers,
                     is_last ? "Connection: close\r\n" : "",
                     call.status == 503   ? "Retry-After: 1\r\n"
                     : call.status == 401 ? "WWW-Authenticate: Bearer\r\n"
                                          : "");
}

std::string describe_tokens(const api::Summary& summary) {
  return fmt::format(", {} + {} tokens, {} cached{}", summary.prompt_tokens, summary.completion_tokens,
                     summary.cached_tokens, summary.remarks);
}

// A refusal quotes the value at fault, or the JSON just before a slip, and either may be part of a prompt.
std::string without_quotation(const std::string& reason) {
  const std::size_t start = std::min(reason.find(" \""), reason.find(" last read: "));
  return start == std::string::npos ? reason : reason.substr(0, start) + " ...";
}

Json log_fields(const Call& call, double seconds, bool was_cancelled, const std::string& reason) {
  Json fields{{"method", printable(call.method)},
              {"path", printable(call.path)},
              {"status", was_cancelled ? Json() : Json(call.status)},
              {"seconds", seconds},
              {"request_id", printable(call.id)}};
  if (was_cancelled) fields["cancelled"] = true;
  if (!call.model.empty()) fields["model"] = call.model;
  if (call.summary) {
    fields["prompt_tokens"] = call.summary->prompt_tokens;
    fields["cached_tokens"] = call.summary->cached_tokens;
    fields["completion_tokens"] = call.summary->completion_tokens;
  }
  if (!reason.empty()) fields["error"] = reason;
  return fields;
}

}  // namespace

std::string Call::whole_head(const api::Response& response, bool is_last) {
  set_result(response);
  std::string bytes = head_of(*this, is_last);
  if (!response.allow.empty()) bytes += fmt::format("Allow: {}\r\n", response.allow);
  if (response.content_type == api::kPageType) bytes += api::page_headers();
  return bytes +
         fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n\r\n", response.content_type, response.body.size());
}

std::string Call::stream_head(std::string_view content_type, bool is_last) {
  status = 200;
  return fmt::format("{}Content-Type: {}\r\nCache-Control: no-cache\r\nX-Accel-Buffering: no\r\n{}\r\n",
                     head_of(*this, is_last), content_type, takes_chunks ? "Transfer-Encoding: chunked\r\n" : "");
}

std::string Call::chunk(std::string_view bytes) const {
  return takes_chunks && !bytes.empty() ? fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes) : std::string(bytes);
}

void Call::set_result(const api::Response& response) {
  status = response.status;
  if (status >= 400) reason = printable(response.reason.empty() ? response.body : response.reason, kReasonBytes);
}

void Call::record(const api::Service& service, bool logs_all, bool was_cancelled) const {
  // An open page asks every second, also while the model loads.
  if (path == api::kStatsPath && (status == 200 || status == 503)) return;
  const bool has_failed = status >= 400 && path != api::kHealthPath;
  if (has_failed) service.count_error(model, status);
  const LogLevel level = has_failed && status >= 500 && status != 503 ? LogLevel::kError
                         : has_failed || method == "POST" || logs_all ? LogLevel::kInfo
                                                                      : LogLevel::kDebug;
  if (!is_logged(level)) return;
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - *start).count();
  const std::string cause = logs_all ? reason : without_quotation(reason);
  const std::string line =
      fmt::format("{} {} {}{}, {:.2f} s, id {}{}", printable(method), printable(path),
                  was_cancelled ? "cancelled: the connection closed" : std::to_string(status),
                  summary ? describe_tokens(*summary) : "", seconds, printable(id), cause.empty() ? "" : ": " + cause);
  log_with_fields(level, line, log_fields(*this, seconds, was_cancelled, cause));
}

}  // namespace braid::http
