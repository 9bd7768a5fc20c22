#include "http/connection.h"

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"

namespace braid::http {
namespace {

namespace asio = boost::asio;
namespace wire = boost::beast::http;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::uint64_t kMaxBodyBytes = 32 * kMiB;
constexpr std::uint32_t kMaxHeaderBytes = 64 * kKiB - 1;
constexpr std::size_t kReadBytes = 16 * kKiB;
// The longest that a client may send nothing while a request is due, or take nothing while a reply waits.
constexpr auto kSilence = 300s;
// After a refusal, what the client still sends is dropped for so long. Closing at once could erase the refusal.
constexpr auto kLinger = 5s;

template <class View>
std::string_view view(const View& text) {
  return {text.data(), text.size()};
}

// It always has a read pending, which is how it sees a client leave in the middle of a reply.
class HttpConnection final : public Connection, public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(asio::ip::tcp::socket socket, const api::Service& service, asio::thread_pool& workers)
      : socket_(std::move(socket)), deadline_(socket_.get_executor()), service_(service), workers_(workers) {}

  void begin_request() {
    phase_ = Phase::kReading;
    call_ = {};
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(kMaxBodyBytes);
    parse();
    read();
  }

  void finish() override {
    is_last_ = true;
    if (phase_ != Phase::kAnswering) close();
  }

  void close() override {
    if (phase_ == Phase::kAnswering) log_call("cancelled: the connection closed");
    phase_ = Phase::kClosed;
    exchange_.reset();
    error_code ignored;
    socket_.close(ignored);
    deadline_.cancel();
  }

 private:
  enum class Phase { kReading, kAnswering, kLingering, kClosed };

  // The request in flight.
  struct Call {
    std::string id, method, path;
    Clock::time_point start;
    bool was_invited = false;  // by "100 Continue"
    bool takes_chunks = true;
    bool has_ended = false;  // all of its reply is in the outbox
    int status = 0;
    std::string summary;  // of its exchange, once that has left
  };

  void expect_progress(Clock::duration patience) {
    deadline_.expires_after(patience);
    deadline_.async_wait([self = shared_from_this()](error_code error) {
      if (!error) self->close();
    });
  }

  void read() {
    // A client that sends requests far ahead of the replies has to wait.
    if (is_reading_ || phase_ == Phase::kClosed || (phase_ == Phase::kAnswering && inbox_.size() > kMaxHeaderBytes))
      return;
    is_reading_ = true;
    socket_.async_read_some(asio::buffer(incoming_), [self = shared_from_this()](error_code error, std::size_t bytes) {
      self->is_reading_ = false;
      if (error || self->phase_ == Phase::kClosed) return self->close();
      if (self->phase_ != Phase::kLingering) {
        self->inbox_.commit(asio::buffer_copy(self->inbox_.prepare(bytes), asio::buffer(self->incoming_)));
      }
      if (self->phase_ == Phase::kReading) self->parse();
      self->read();
    });
  }

  void parse() {
    expect_progress(kSilence);
    error_code error;
    while (!error && inbox_.size() > 0 && !parser_->is_done()) {
      // The header alone first: some versions of Beast lose its verdict on the body's size otherwise.
      parser_->eager(parser_->is_header_done());
      inbox_.consume(parser_->put(inbox_.data(), error));
    }
    if (error == wire::error::body_limit)
      return refuse(413, fmt::format("a body may have {}", format_bytes(kMaxBodyBytes)));
    if (error == wire::error::header_limit || (error == wire::error::need_more && inbox_.size() > kMaxHeaderBytes)) {
      return refuse(431, fmt::format("the headers may have {} bytes", kMaxHeaderBytes));
    }
    if (error && error != wire::error::need_more) return refuse(400, fmt::format("invalid HTTP: {}", error.message()));
    if (parser_->is_done()) return dispatch();
    if (parser_->is_header_done() && boost::beast::iequals(parser_->get()[wire::field::expect], "100-continue") &&
        !std::exchange(call_.was_invited, true)) {
      send("HTTP/1.1 100 Continue\r\n\r\n");
    }
  }

  void begin_answer() {
    const auto& request = parser_->get();
    const std::string_view target = view(request.target()), id = view(request["x-request-id"]);
    call_ = {.id = id.empty() ? api::random_id() : std::string(id),
             .method = std::string(view(request.method_string())),
             .path = std::string(target.substr(0, target.find('?'))),
             .start = Clock::now(),
             .takes_chunks = request.version() >= 11};
    phase_ = Phase::kAnswering;
    deadline_.cancel();
  }

  void refuse(int status, const std::string& message) {
    begin_answer();
    is_last_ = true;
    respond(api::error_response(status, message));
  }

  // Runs `work` on a worker, and then `resume` with its result on the socket's thread, unless it has closed.
  template <class Work, class Resume>
  void offload(Work work, Resume resume) {
    asio::post(workers_,
               [self = shared_from_this(), home = socket_.get_executor(), work = std::move(work), resume]() mutable {
                 asio::post(home, [self = std::move(self), result = work(), resume]() mutable {
                   if (self->phase_ != Phase::kClosed) std::invoke(resume, *self, std::move(result));
                 });
               });
  }

  void dispatch() {
    begin_answer();
    if (!parser_->keep_alive() || !call_.takes_chunks) is_last_ = true;
    if (call_.method != "POST") return accept(service_.handle(call_.method, call_.path, {}, {}));
    const auto notify = [weak = weak_from_this(), home = socket_.get_executor()] {
      asio::post(home, [weak] {
        if (const auto self = weak.lock()) self->pump();
      });
    };
    offload([&service = service_, path = call_.path, body = std::move(parser_->get().body()),
             notify] { return service.handle("POST", path, body, notify); },
            &HttpConnection::accept);
  }

  void accept(api::Service::Result result) {
    if (const auto* response = std::get_if<api::Response>(&result)) return respond(*response);
    exchange_ = std::move(std::get<std::unique_ptr<api::Exchange>>(result));
    if (exchange_->streams()) {
      send(head(200) +
           "Content-Type: text/event-stream; charset=utf-8\r\nCache-Control: no-cache\r\nX-Accel-Buffering: no\r\n" +
           (call_.takes_chunks ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n"));
    }
    pump();
  }

  // While a write waits for a slow reader, output stays with the exchange, where it is smaller.
  void pump() {
    missed_notice_ = true;
    if (!exchange_ || !sending_.empty()) return;
    if (!exchange_->is_heavy()) return deliver(exchange_->poll());
    missed_notice_ = false;
    call_.summary = exchange_->summary();
    offload(
        [exchange = std::move(exchange_)]() mutable {
          std::string events = exchange->poll();
          return std::pair(std::move(exchange), std::move(events));
        },
        [](HttpConnection& self, auto polled) {
          self.exchange_ = std::move(polled.first);
          self.deliver(std::move(polled.second));
          if (self.missed_notice_) self.pump();
        });
  }

  void deliver(std::string events) {
    if (exchange_->finished()) call_.summary = exchange_->summary();
    if (!exchange_->streams()) {
      if (exchange_->finished())
        offload([exchange = std::move(exchange_)] { return whole_of(*exchange); }, &HttpConnection::respond);
      return;
    }
    if (call_.takes_chunks && !events.empty()) events = fmt::format("{:x}\r\n{}\r\n", events.size(), events);
    if (exchange_->finished()) {
      if (call_.takes_chunks) events += "0\r\n\r\n";
      call_.has_ended = true;
      exchange_.reset();
    }
    send(events);
  }

  static api::Response whole_of(api::Exchange& exchange) {
    try {
      return exchange.whole();
    } catch (const std::exception& error) {
      return api::error_response(500, error.what());
    }
  }

  std::string head(int status) {
    call_.status = status;
    return fmt::format("HTTP/1.1 {} {}\r\nx-request-id: {}\r\n{}{}", status,
                       view(wire::obsolete_reason(wire::int_to_status(status))), call_.id,
                       is_last_ ? "Connection: close\r\n" : "", status == 503 ? "Retry-After: 1\r\n" : "");
  }

  void respond(const api::Response& response) {
    std::string bytes = head(response.status);
    if (!response.allow.empty()) bytes += fmt::format("Allow: {}\r\n", response.allow);
    bytes += fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n\r\n", response.content_type, response.body.size());
    if (call_.method != "HEAD") bytes += response.body;
    call_.has_ended = true;
    send(bytes);
  }

  void send(std::string_view bytes) {
    outbox_ += bytes;
    if (!sending_.empty() || outbox_.empty()) return;
    sending_.swap(outbox_);
    write(0);
  }

  void write(std::size_t sent_bytes) {
    expect_progress(kSilence);
    socket_.async_write_some(asio::buffer(sending_) + sent_bytes,
                             [self = shared_from_this(), sent_bytes](error_code error, std::size_t bytes) {
                               if (error || self->phase_ == Phase::kClosed) return self->close();
                               if (sent_bytes + bytes < self->sending_.size()) return self->write(sent_bytes + bytes);
                               self->sending_ = std::string();
                               self->after_write();
                             });
  }

  void after_write() {
    if (!outbox_.empty()) return send({});
    if (phase_ != Phase::kAnswering) return;
    deadline_.cancel();
    if (!call_.has_ended) return pump();
    log_call(std::to_string(call_.status));
    if (!is_last_) return begin_request();
    phase_ = Phase::kLingering;
    error_code ignored;
    socket_.shutdown(asio::socket_base::shutdown_send, ignored);
    if (parser_->is_done()) return close();
    expect_progress(kLinger);
    read();
  }

  void log_call(std::string_view outcome) const {
    const std::string summary = exchange_ ? exchange_->summary() : call_.summary;
    log(call_.method == "POST" ? LogLevel::kInfo : LogLevel::kDebug, "{} {} {}{}, {:.2f} s, id {}",
        printable(call_.method), printable(call_.path), outcome, summary.empty() ? "" : ", " + summary,
        std::chrono::duration<double>(Clock::now() - call_.start).count(), printable(call_.id));
  }

  asio::ip::tcp::socket socket_;
  asio::steady_timer deadline_;
  const api::Service& service_;
  asio::thread_pool& workers_;

  Phase phase_ = Phase::kReading;
  bool is_reading_ = false;
  bool is_last_ = false;
  bool missed_notice_ = false;  // while a worker had the exchange
  std::array<char, kReadBytes> incoming_{};
  boost::beast::flat_buffer inbox_;
  std::optional<wire::request_parser<wire::string_body>> parser_;
  Call call_;
  std::unique_ptr<api::Exchange> exchange_;
  std::string sending_;  // empty unless a write is pending
  std::string outbox_;   // what follows it
};

}  // namespace

std::shared_ptr<Connection> Connection::start(asio::ip::tcp::socket socket, const api::Service& service,
                                              asio::thread_pool& workers) {
  error_code ignored;
  socket.set_option(asio::ip::tcp::no_delay(true), ignored);
  auto connection = std::make_shared<HttpConnection>(std::move(socket), service, workers);
  connection->begin_request();
  return connection;
}

}  // namespace braid::http
