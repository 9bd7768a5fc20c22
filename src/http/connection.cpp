#include "http/connection.h"

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <chrono>
#include <optional>

#include "base/error.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/numbers.h"
#include "http/call.h"
#include "http/doorbell.h"
#include "http/inbox.h"

namespace braid::http {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::size_t kReadBytes = 16 * kKiB;
// A request may take the client timeout, and a second more for each so many bytes of it.
constexpr double kLeastBytesPerSecond = 16 * kKiB;
// A client may rest between requests, or leave a reply unread, for so many timeouts.
constexpr int kRestTimeouts = 10;
constexpr auto kKeepAlive = 1s;
// After a refusal, what the client still sends is dropped for so long. Closing at once could erase the refusal.
constexpr auto kLinger = 5s;
constexpr const char* kStopping = "the server is stopping";

api::Response no_room(std::string_view path, std::string_view what) {
  return api::error_response(api::protocol_of(path), 503,
                             fmt::format("the server has no memory left for {}; try again later", what));
}

// It always has a read pending, which is how it sees a client leave in the middle of a reply.
class HttpConnection final : public Connection, public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(asio::ip::tcp::socket socket, Commons& commons)
      : socket_(std::move(socket)),
        deadline_(socket_.get_executor()),
        silence_(socket_.get_executor()),
        commons_(commons),
        seat_(commons.seats, *this) {}

  ~HttpConnection() override { seat_.move_to(Seats::Kind::kNone); }

  void open() {
    doorbell_->connect([weak = weak_from_this(), home = socket_.get_executor()] {
      asio::post(home, [weak] {
        if (const auto self = weak.lock()) self->guarded([&] { self->pump(); });
      });
    });
    guarded([this] {
      begin_request();
      expect_progress(timeouts(1));
    });
  }

  void finish() override {
    is_last_ = true;
    const bool is_unanswered = phase_ == Phase::kReading && call_.is_owed;
    if (is_unanswered) return guarded([this] { refuse(503, kStopping); });
    if (phase_ != Phase::kAnswering) return close();
    if (!is_preparing_) return;
    abandon_work();
    guarded([this] { respond(api::error_response(api::protocol_of(call_.path), 503, kStopping)); });
  }

  void close() override {
    if (phase_ == Phase::kClosed) return;
    const bool was_answering = std::exchange(phase_, Phase::kClosed) == Phase::kAnswering;
    seat_.move_to(Seats::Kind::kNone);
    set_owed(false);
    abandon_work();
    doorbell_->connect(nullptr);
    silence_.cancel();
    error_code ignored;
    socket_.close(ignored);
    deadline_.cancel();
    const std::unique_ptr<api::Exchange> exchange = std::move(exchange_);
    if (exchange) call_.summary = exchange->summary();
    if (was_answering) call_.record(commons_.service, commons_.settings.logs_requests, true);
    inbox_.clear();
    held_.clear();
    trim_if_due();
  }

 private:
  enum class Phase { kReading, kAnswering, kLingering, kClosed };

  // All that the event loop calls goes through here, so that a failure ends one connection.
  template <class Action>
  void guarded(const Action& action) {
    try {
      if (phase_ != Phase::kClosed) action();
    } catch (const std::exception& error) {
      call_.status = 500;
      close();
      log(LogLevel::kError, "a connection failed: {}", error.what());
    }
  }

  void begin_request() {
    phase_ = Phase::kReading;
    call_ = {};
    inbox_.begin_request();
    parse();
    read();
  }

  Clock::duration timeouts(int count, double more_seconds = 0) const {
    return std::chrono::duration_cast<Clock::duration>(
        std::chrono::duration<double>(count * commons_.settings.client_timeout_seconds + more_seconds));
  }

  void expect_progress(Clock::duration patience) {
    deadline_.expires_after(patience);
    deadline_.async_wait([self = shared_from_this()](error_code error) {
      if (error || self->deadline_.expiry() > Clock::now()) return;
      self->guarded([&] {
        if (self->phase_ != Phase::kReading || !self->call_.start) return self->close();
        self->refuse(408, fmt::format("the request came too slowly; --client-timeout is {} s",
                                      self->commons_.settings.client_timeout_seconds));
      });
    });
  }

  void expect_nothing() { deadline_.expires_at(Clock::time_point::max()); }

  void set_owed(bool is_owed) {
    if (std::exchange(call_.is_owed, is_owed) != is_owed) commons_.owed_replies += is_owed ? 1 : -1;
  }

  void read() {
    // A client that sends requests far ahead of the replies has to wait.
    if (is_reading_ || phase_ == Phase::kClosed || (phase_ == Phase::kAnswering && inbox_.is_full())) return;
    is_reading_ = true;
    socket_.async_read_some(asio::buffer(incoming_), [self = shared_from_this()](error_code error, std::size_t bytes) {
      self->is_reading_ = false;
      self->guarded([&] { error ? self->close() : self->take(bytes); });
    });
  }

  void take(std::size_t bytes) {
    if (phase_ != Phase::kLingering) inbox_.add({incoming_.data(), bytes});
    if (phase_ == Phase::kReading) parse();
    if (phase_ == Phase::kAnswering && !inbox_.has_room()) {
      // What it has sent ahead is dropped, and goes unanswered.
      is_last_ = true;
      inbox_.drop_unparsed();
    }
    read();
  }

  void parse() {
    if (!call_.start && inbox_.is_empty()) return expect_progress(timeouts(kRestTimeouts));
    if (!call_.start) call_.start = Clock::now();
    if (std::optional<api::Response> refusal = inbox_.parse([this] { return admit(); }))
      return refuse(std::move(*refusal));
    if (!inbox_.has_room()) return refuse(no_room(inbox_.path(), "headers of this size"));
    if (!held_.try_resize(inbox_.body_bytes())) return refuse(no_room(inbox_.path(), "a body of this size"));
    if (inbox_.is_whole()) return dispatch();
    const Clock::duration allowed = timeouts(1, static_cast<double>(inbox_.body_bytes()) / kLeastBytesPerSecond);
    expect_progress(std::min(timeouts(1), *call_.start + allowed - Clock::now()));
  }

  // Runs before any of the body is read. Returns the refusal, if there is one.
  std::optional<api::Response> admit() {
    const RequestHead head = inbox_.head();
    call_.cors_headers = commons_.guard.cors_headers(head);
    call_.is_preflight = commons_.guard.is_preflight(head);
    call_.cache_scope = commons_.guard.cache_scope(head);
    const bool is_health = head.path == api::kHealthPath, is_public = commons_.guard.is_public(head);
    if (std::optional<api::Response> refusal = commons_.guard.refusal(head)) return refusal;
    if (commons_.is_draining && (head.method == "POST" || is_health)) return inbox_.refusal(503, kStopping);
    if (commons_.seats.is_full() && (is_health || !is_public)) {
      return inbox_.refusal(
          503, fmt::format("there are too many connections: --max-connections and the limit on open files allow {}",
                           commons_.seats.max_busy()));
    }
    if (is_health && !commons_.workers.are_available()) return no_room(head.path, "another request");
    if (is_public && !inbox_.is_whole())
      return inbox_.refusal(400, fmt::format("{} {} takes no body", printable(head.method), printable(head.path)));
    if (!is_public) seat_.move_to(Seats::Kind::kBusy);
    if (inbox_.expects_continue()) send("HTTP/1.1 100 Continue\r\n\r\n");
    set_owed(!commons_.is_draining);
    return std::nullopt;
  }

  void begin_answer() {
    const std::string_view id = inbox_.header("x-request-id");
    call_.id = id.empty() ? api::random_id() : std::string(id);
    call_.method = inbox_.head().method;
    call_.path = inbox_.path();
    call_.start = Clock::now();
    call_.takes_chunks = inbox_.takes_chunks();
    phase_ = Phase::kAnswering;
    expect_nothing();
  }

  void refuse(int status, std::string_view message) { refuse(inbox_.refusal(status, message)); }

  void refuse(api::Response response) {
    begin_answer();
    is_last_ = true;
    inbox_.drop_unparsed();
    respond(std::move(response));
  }

  // Runs `work` on a worker, and then `resume` with its result on the socket's thread, unless it has been abandoned.
  // If `work` throws, the request fails.
  template <class Work, class Resume>
  void offload(Work work, Resume resume) {
    const auto stop = stop_ = std::make_shared<std::atomic<bool>>(false);
    auto job = [self = shared_from_this(), home = socket_.get_executor(), stop, resume,
                work = std::make_shared<Work>(std::move(work))]() mutable {
      std::optional<std::invoke_result_t<Work>> result;
      std::exception_ptr failure;
      try {
        if (!*stop) result = (*work)();
      } catch (...) {
        failure = std::current_exception();
      }
      work.reset();
      mark_thread_expendable(false);
      try {
        asio::post(home, [self = std::move(self), stop, resume, result = std::move(result), failure]() mutable {
          if (*stop) return self->trim_if_due();
          self->guarded([&] { failure ? self->give_up(failure) : std::invoke(resume, *self, std::move(*result)); });
        });
      } catch (const std::bad_alloc&) {
        log_line(LogLevel::kError, "a request gets no reply: out of memory");
      }
    };
    if (!commons_.workers.start(std::move(job), stop)) give_up(std::make_exception_ptr(std::bad_alloc()));
  }

  void abandon_work() {
    is_preparing_ = false;
    if (stop_) *stop_ = true;
  }

  void give_up(const std::exception_ptr& failure) {
    is_preparing_ = false;
    api::Response response = api::error_response(api::protocol_of(call_.path), failure);
    if (call_.status == 0 || call_.is_padded) return respond(std::move(response));
    call_.set_result(response);
    close();
  }

  void trim_if_due() {
    if (commons_.service.wants_trim()) std::ignore = commons_.workers.start(trim_heap, nullptr);
  }

  void dispatch() {
    begin_answer();
    if (!inbox_.keeps_alive() || !call_.takes_chunks) is_last_ = true;
    if (call_.is_preflight) return respond({.content_type = "text/plain"});
    api::Inquiry inquiry{call_.method, call_.path, {}, call_.cache_scope, [doorbell = doorbell_] { doorbell->ring(); }};
    inquiry.user_agent = inbox_.header("user-agent");
    if (call_.method != "POST" && !api::Service::may_block(call_.path))
      return accept({commons_.service.handle(inquiry), std::string()});
    is_preparing_ = true;
    offload(
        [&commons = commons_, id = call_.id, inquiry = std::move(inquiry), body = inbox_.take_body()]() mutable {
          inquiry.body = boost::beast::buffers_to_string(body.data());
          body.clear();
          body.shrink_to_fit();
          if (commons.settings.logs_requests && is_logged(LogLevel::kDebug))
            log(LogLevel::kDebug, "the body of {}: {}", printable(id), printable(inquiry.body, kMiB));
          api::Outcome outcome = commons.service.handle(inquiry);
          return std::pair(std::move(outcome), std::move(inquiry.model));
        },
        &HttpConnection::accept);
  }

  // With the name of the model that took it.
  void accept(std::pair<api::Outcome, std::string> handled) {
    is_preparing_ = false;
    call_.model = std::move(handled.second);
    if (auto* response = std::get_if<api::Response>(&handled.first)) return respond(std::move(*response));
    exchange_ = std::move(std::get<std::unique_ptr<api::Exchange>>(handled.first));
    held_.clear();
    trim_if_due();
    if (exchange_->streams()) begin_stream(exchange_->stream_type());
    // A slow whole reply starts with white space, which JSON allows, so that no client or proxy gives up.
    await_silence(Clock::now() + (exchange_->streams() ? kKeepAlive : timeouts(1)));
    pump();
  }

  void begin_stream(std::string_view content_type) {
    is_last_ |= commons_.is_draining;
    send(call_.stream_head(content_type, is_last_));
  }

  void await_silence(Clock::time_point time) {
    silence_.expires_at(time);
    silence_.async_wait([self = shared_from_this()](error_code error) {
      if (!error && self->silence_.expiry() <= Clock::now()) self->guarded([&] { self->break_silence(); });
    });
  }

  void break_silence() {
    if (phase_ != Phase::kAnswering || call_.has_ended) return;
    if (exchange_ && sending_.empty() && last_send_ + kKeepAlive <= Clock::now()) {
      if (!exchange_->streams() && !std::exchange(call_.is_padded, true)) begin_stream("application/json");
      send(call_.chunk(exchange_->streams() ? exchange_->keep_alive() : " "));
    }
    await_silence((exchange_ && sending_.empty() ? last_send_ : Clock::now()) + kKeepAlive);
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
          self.deliver(polled.second);
          if (self.missed_notice_) self.pump();
        });
  }

  void deliver(const std::string& events) {
    if (!exchange_->finished()) return send(call_.chunk(events));
    call_.summary = exchange_->summary();
    if (!exchange_->streams())
      return offload([exchange = std::move(exchange_)] { return exchange->whole(); }, &HttpConnection::respond);
    call_.set_result(std::exchange(exchange_, nullptr)->whole());
    end_call(call_.chunk(events).append(call_.last_chunk()));
  }

  void respond(api::Response response) {
    inbox_.take_body();
    held_.clear();
    if (response.status == 200 && seat_.kind() == Seats::Kind::kBusy && !held_.try_resize(response.body.size()))
      response = no_room(call_.path, "a reply of this size");
    is_last_ |= commons_.is_draining;
    if (call_.is_padded) {
      // The status has left. A body without its end is how a client then learns of a failure.
      call_.set_result(response);
      is_last_ |= response.status != 200;
      return end_call(call_.chunk(response.body).append(response.status == 200 ? call_.last_chunk() : ""));
    }
    std::string head = call_.whole_head(response, is_last_);
    if (call_.method == "HEAD") return end_call(std::move(head));
    if (response.body.size() <= kReadBytes) return end_call(head + response.body);
    send(std::move(head));
    end_call(std::move(response.body));
  }

  void end_call(std::string bytes) {
    call_.has_ended = true;
    silence_.expires_at(Clock::time_point::max());
    send(std::move(bytes));
    if (sending_.empty()) after_write();
  }

  void send(std::string bytes) {
    outbox_ = outbox_.empty() ? std::move(bytes) : std::move(outbox_) + bytes;
    if (!sending_.empty() || outbox_.empty()) return;
    sending_.swap(outbox_);
    last_send_ = Clock::now();
    write(0);
  }

  void write(std::size_t sent_bytes) {
    if (phase_ != Phase::kReading) expect_progress(timeouts(kRestTimeouts));
    socket_.async_write_some(asio::buffer(sending_) + sent_bytes,
                             [self = shared_from_this(), sent_bytes](error_code error, std::size_t bytes) {
                               self->guarded([&] {
                                 if (error) return self->close();
                                 if (sent_bytes + bytes < self->sending_.size()) return self->write(sent_bytes + bytes);
                                 std::string().swap(self->sending_);
                                 self->after_write();
                               });
                             });
  }

  void after_write() {
    if (!outbox_.empty()) return send({});
    if (phase_ != Phase::kAnswering) return;
    expect_nothing();
    if (!call_.has_ended) return pump();
    call_.record(commons_.service, commons_.settings.logs_requests, false);
    set_owed(false);
    held_.clear();
    trim_if_due();
    if (seat_.kind() == Seats::Kind::kBusy) seat_.move_to(is_last_ ? Seats::Kind::kStranger : Seats::Kind::kResting);
    if (!is_last_) return begin_request();
    phase_ = Phase::kLingering;
    error_code ignored;
    socket_.shutdown(asio::socket_base::shutdown_send, ignored);
    if (inbox_.is_whole()) return close();
    expect_progress(kLinger);
    read();
  }

  asio::ip::tcp::socket socket_;
  asio::steady_timer deadline_;
  asio::steady_timer silence_;  // of a reply
  Commons& commons_;
  Seats::Seat seat_;
  std::shared_ptr<Doorbell> doorbell_ = std::make_shared<Doorbell>();

  Phase phase_ = Phase::kReading;
  bool is_reading_ = false;
  bool is_last_ = false;
  bool is_preparing_ = false;
  bool missed_notice_ = false;  // while a worker had the exchange
  std::array<char, kReadBytes> incoming_{};
  Inbox inbox_{commons_.header_memory};
  Call call_;
  request::MemoryShare held_{commons_.service.held_memory()};  // the body, and then a whole reply
  std::shared_ptr<std::atomic<bool>> stop_;                    // of the last work that was offloaded
  std::unique_ptr<api::Exchange> exchange_;
  Clock::time_point last_send_;
  std::string sending_;  // empty unless a write is pending
  std::string outbox_;   // what follows it
};

}  // namespace

void Connection::start(asio::ip::tcp::socket socket, Commons& commons) {
  error_code ignored;
  socket.set_option(asio::ip::tcp::no_delay(true), ignored);
  std::make_shared<HttpConnection>(std::move(socket), commons)->open();
}

}  // namespace braid::http
