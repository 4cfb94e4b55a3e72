#pragma once

#include <functional>
#include <memory>
#include <string>

#include "transport/response_writer.h"
#include "transport/tls.h"
#include "transport/url.h"

namespace slicewatch {

struct HttpService {
  // The request is valid only during the call. A thrown HttpError is sent as is, an InputError as 400, others as 500.
  std::function<void(const HttpRequest&, const ResponseWriter&)> handle_request;
  // Returns the body of an error response.
  std::function<std::string(int status, std::string_view title, std::string_view detail, std::string_view type,
                            const std::vector<std::string>& candidates)>
      encode_error;
  // Optional. Called for each response; `duration` is nullopt if the request was not timed.
  std::function<void(const char* route, int status, std::optional<std::chrono::duration<double>> duration)> on_response;
};

// An HTTP/1.1 server with keep-alive and pipelining. It must stay alive while its event loop runs.
class HttpServer {
 public:
  // Binds `address`, or throws std::runtime_error. Connections wait in the backlog until `serve` is called.
  HttpServer(EventLoop& loop, const ListenAddress& address);
  ~HttpServer();

  // Applies to new connections. Must be called before `serve` unless the address is loopback.
  void enable_tls(TlsServer tls_server);
  void serve(HttpService service);
  // The default is 256.
  void set_connection_limit(std::size_t max_connections);
  // Includes the port that the kernel assigned.
  ListenAddress get_address() const;
  // Returns the URL for clients on this machine.
  std::string get_url() const;

 private:
  struct Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace slicewatch
