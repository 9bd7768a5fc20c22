// One client's socket: its requests in turn, each answered whole or as a stream of events.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/thread_pool.hpp>
#include <memory>

#include "api/service.h"

namespace braid::http {

// It owns itself for as long as it is open. Only the socket's thread may touch it.
class Connection {
 public:
  // `workers` take what would hold up other connections.
  static std::shared_ptr<Connection> start(boost::asio::ip::tcp::socket socket, const api::Service& service,
                                           boost::asio::thread_pool& workers);
  virtual ~Connection() = default;

  // Closes it once the reply in flight, if there is one, has been sent.
  virtual void finish() = 0;
  virtual void close() = 0;
};

}  // namespace braid::http
