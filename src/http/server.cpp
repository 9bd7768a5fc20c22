#include "http/server.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <list>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "http/connection.h"

namespace braid::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// The work of a client that has left takes a moment to end.
constexpr int kSpareWorkers = 64;
constexpr auto kGrace = 3000ms, kPause = 20ms;
constexpr std::chrono::seconds kEcho{1};  // `timeout` and some supervisors send one SIGTERM twice
constexpr int kCatchUpEvents = 256;

// As `nohup` arranges it.
bool ignores_hang_ups() {
  struct sigaction action{};
  return sigaction(SIGHUP, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

error_code listen_on(tcp::acceptor& acceptor, const tcp::endpoint& endpoint) {
  error_code error;
  acceptor.open(endpoint.protocol(), error);
  if (!error) acceptor.set_option(tcp::acceptor::reuse_address(true), error);
  if (!error) acceptor.bind(endpoint, error);
  if (!error) acceptor.listen(tcp::acceptor::max_listen_connections, error);
  return error;
}

std::set<asio::ip::address> addresses_of(const std::string& host, error_code& error) {
  asio::io_context io;
  std::set<asio::ip::address> addresses;
  for (const auto& entry : tcp::resolver(io).resolve(host, "0", tcp::resolver::passive, error))
    addresses.insert(entry.endpoint().address());
  return addresses;
}

// A secret that a script failed to read must not leave a server open to other machines or to web pages.
void check_is_meant_to_be_open(const Settings& settings, bool is_on_loopback) {
  if (!settings.api_keys.empty() || settings.blank_key_variable.empty()) return;
  if (!is_on_loopback || !settings.allowed_hosts.empty() || settings.enables_cors) {
    fail(ErrorKind::kInvalidArgument,
         "{} is blank, so anybody could use this server. Give it a value, or unset it to serve with no key",
         settings.blank_key_variable);
  }
  log(LogLevel::kWarning, "{} is blank, so this server demands no key", settings.blank_key_variable);
}

}  // namespace

class Server::Loop {
 public:
  Loop(const Settings& settings, const api::Service& service)
      : host_(settings.host), port_(settings.port), seats_(settings.max_connections) {
    if (!ignores_hang_ups()) signals_.add(SIGHUP);
    error_code error;
    const std::set<asio::ip::address> addresses = addresses_of(host_, error);
    const bool is_on_loopback = std::ranges::all_of(addresses, &asio::ip::address::is_loopback);
    check_is_meant_to_be_open(settings, is_on_loopback);
    // "localhost" may name an IPv6 address that the machine lacks. That is fine, but a port in use is not.
    for (const asio::ip::address& address : addresses) {
      tcp::acceptor acceptor(io_);
      error = listen_on(acceptor, {address, static_cast<std::uint16_t>(port_)});
      if (error == asio::error::address_in_use) break;
      if (error) continue;
      port_ = acceptor.local_endpoint().port();
      acceptors_.push_back(std::move(acceptor));
    }
    if (acceptors_.empty() || error == asio::error::address_in_use) {
      throw Error(ErrorKind::kSystem,
                  fmt::format("cannot listen on {} at port {}: {}", printable(host_), port_, error.message()),
                  kAddressField);
    }
    commons_.emplace(Commons{settings, service, workers_, seats_, Guard(settings, is_on_loopback)});
    if (!is_on_loopback && settings.api_keys.empty())
      log(LogLevel::kWarning, "anybody who can reach {} may use this server; --api-key would guard it", url());
    if (seats_.max_busy() < settings.max_connections)
      log(LogLevel::kInfo, "the limit on open files allows {} connections with a request", seats_.max_busy());
  }

  std::string url() const {
    return host_.find(':') == std::string::npos ? fmt::format("http://{}:{}", host_, port_)
                                                : fmt::format("http://[{}]:{}", host_, port_);
  }

  void run(const std::function<void()>& on_stop) {
    for (tcp::acceptor& acceptor : acceptors_) accept(acceptor);
    await_signal();
    while (order_ == Order::kServe) run_one(Clock::time_point::max());
    if (order_ == Order::kDrain) drain();

    acceptors_.clear();
    seats_.for_each(&Connection::finish);
    on_stop();
    for (const auto end = Clock::now() + kGrace; !seats_.is_empty() && Clock::now() < end;) run_one(end);
    seats_.for_each(&Connection::close);
  }

  void stop() {
    asio::post(io_, [this] { order_ = Order::kStop; });
  }

 private:
  enum class Order { kServe, kDrain, kStop };

  // Connections catch their own failures. What gets here is a shortage of memory while one was being closed.
  void run_one(Clock::time_point end) {
    try {
      std::ignore = end == Clock::time_point::max() ? io_.run_one() : io_.run_one_until(end);
    } catch (const std::bad_alloc&) {
      log_line(LogLevel::kError, "a connection failed: out of memory");
    }
  }

  // One wait is always pending, so the loop never runs out of work.
  void await_signal() {
    signals_.async_wait([this](error_code, int number) {
      const auto now = Clock::now();
      if (number != SIGINT && order_ == Order::kServe) {
        order_ = Order::kDrain;
        echoes_until_ = now + kEcho;
      } else if (number == SIGINT || now >= echoes_until_) {
        order_ = Order::kStop;
      }
      await_signal();
    });
  }

  void drain() {
    // A request that came just before the signal may still be unread.
    for (int events = 0; events < kCatchUpEvents && io_.poll_one() > 0;) ++events;
    commons_->is_draining = true;
    const int& owed = commons_->owed_replies;
    const std::chrono::duration<double> limit(commons_->settings.drain_timeout_seconds);
    log(LogLevel::kInfo, "draining for up to {} s; unfinished requests: {}", limit.count(), owed);
    const auto end = Clock::now() + std::chrono::duration_cast<std::chrono::nanoseconds>(limit);
    while (order_ == Order::kDrain && owed > 0) {
      run_one(end);
      if (owed > 0 && Clock::now() >= end)
        return log(LogLevel::kWarning, "the --drain-timeout of {} s is over; requests that fail: {}", limit.count(),
                   owed);
    }
  }

  void accept(tcp::acceptor& acceptor) {
    acceptor.async_accept([this, &acceptor](error_code error, tcp::socket socket) {
      if (acceptors_.empty()) return;
      // Other files have taken the descriptors that were meant for sockets.
      const bool has_made_room = error == asio::error::no_descriptors && seats_.close_an_idle_one();
      if (error && !has_made_room) return accept_later(acceptor, error);
      accept(acceptor);
      if (error) return;
      Connection::start(std::move(socket), *commons_);
      if (seats_.is_crowded()) seats_.close_an_idle_one();
    });
  }

  // The client waits in the system's queue meanwhile.
  void accept_later(tcp::acceptor& acceptor, error_code error) {
    log(LogLevel::kDebug, "cannot accept a connection: {}", error.message());
    const auto timer = std::make_shared<asio::steady_timer>(io_, kPause);
    timer->async_wait([this, timer, &acceptor](error_code) {
      if (!acceptors_.empty()) accept(acceptor);
    });
  }

  std::string host_;
  int port_;
  Order order_ = Order::kServe;
  Clock::time_point echoes_until_;
  Seats seats_;
  std::optional<Commons> commons_;
  asio::io_context io_{1};
  Workers workers_{seats_.max_busy() + kSpareWorkers};
  asio::signal_set signals_{io_, SIGTERM, SIGINT};
  std::list<tcp::acceptor> acceptors_;
};

Server::Server(const Settings& settings, const api::Service& service)
    : loop_(std::make_unique<Loop>(settings, service)) {}
Server::~Server() = default;

std::string Server::url() const { return loop_->url(); }
void Server::run(const std::function<void()>& on_stop) { loop_->run(on_stop); }
void Server::stop() { loop_->stop(); }

}  // namespace braid::http
