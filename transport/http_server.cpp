#include "transport/http_server.h"

#include <fmt/format.h>

#include "transport/http_connection.h"

namespace slicewatch {

namespace asio = boost::asio;
using asio::ip::tcp;

struct HttpServer::Listener {
  Listener(EventLoop& event_loop, const tcp::endpoint& endpoint)
      : loop(event_loop), acceptor(loop.get_context(), endpoint) {
    acceptor.non_blocking(true);
  }

  void start_accept() {
    acceptor.async_accept([this](boost::system::error_code error, HttpConnection::Socket socket) {
      if (error == asio::error::operation_aborted) return;
      if (error) {
        // An immediate retry would busy-loop, unless an eviction has freed a descriptor.
        const bool has_evicted = error == asio::error::no_descriptors && table->evict_lowest_priority();
        loop.schedule_after(Millis(has_evicted ? 0 : 100), [this] { start_accept(); });
        return;
      }
      // Dropping a connection is cheap, so the next connection is accepted without yielding.
      boost::system::error_code accept_error;
      while (!accept_error && should_drop(socket)) socket = acceptor.accept(accept_error);
      if (!accept_error) {
        table->evict_if_full();
        std::make_shared<HttpConnection>(std::move(socket), service, tls, table)->resume();
        if (!std::exchange(is_timer_active, true)) schedule_timeout_check();
      }
      start_accept();
    });
  }

  // Load shedding. If a fleet connects at once, every TLS handshake could complete after its client's timeout. So a
  // connection is dropped if it has waited over kMaxQueueWaitMillis while the backlog exceeds kMaxQueueLength.
  bool should_drop(HttpConnection::Socket& socket) {
    constexpr unsigned kMaxQueueWaitMillis = 200;
    constexpr unsigned kMaxQueueLength = 64;
    if (!tls) return false;
    const tcp_info client_info = get_tcp_info(socket.native_handle());
    // For a listening socket, tcpi_unacked is the length of the accept queue.
    return client_info.tcpi_state != TCP_ESTABLISHED ||
           (client_info.tcpi_last_data_recv > kMaxQueueWaitMillis &&
            get_tcp_info(acceptor.native_handle()).tcpi_unacked > kMaxQueueLength);
  }

  // The timer runs only while there are connections, so that an idle agent does not wake up.
  void schedule_timeout_check() {
    loop.schedule_after(std::chrono::seconds(1), [this] {
      table->check_timeouts();
      is_timer_active = table->size() > 0;
      if (is_timer_active) schedule_timeout_check();
    });
  }

  EventLoop& loop;
  asio::basic_socket_acceptor<tcp, asio::io_context::executor_type> acceptor;
  HttpService service;
  std::optional<TlsServer> tls;
  std::shared_ptr<ConnectionTable> table = std::make_shared<ConnectionTable>();
  bool is_timer_active = false;
};

HttpServer::HttpServer(EventLoop& loop, const ListenAddress& address) {
  const tcp::endpoint endpoint(asio::ip::make_address(address.host), address.port);
  try {
    listener_ = std::make_unique<Listener>(loop, endpoint);
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(fmt::format("cannot listen on {}: {}", address.to_string(), error.code().message()));
  }
}

HttpServer::~HttpServer() = default;
void HttpServer::enable_tls(TlsServer tls_server) { listener_->tls = std::move(tls_server); }

void HttpServer::serve(HttpService service) {
  if (!listener_->tls && !get_address().is_loopback()) throw std::logic_error("plain HTTP requires a loopback address");
  listener_->service = std::move(service);
  listener_->start_accept();
}

void HttpServer::set_connection_limit(std::size_t max_connections) { listener_->table->set_limit(max_connections); }

ListenAddress HttpServer::get_address() const {
  const tcp::endpoint endpoint = listener_->acceptor.local_endpoint();
  return {endpoint.address().to_string(), endpoint.port()};
}

std::string HttpServer::get_url() const {
  ListenAddress local = get_address();
  if (local.is_wildcard()) local.host = local.host == "::" ? "::1" : "127.0.0.1";
  return (listener_->tls ? "https://" : "http://") + local.to_string();
}

}  // namespace slicewatch
