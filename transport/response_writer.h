#pragma once

#include <memory>

#include "transport/event_loop.h"
#include "transport/http.h"

namespace slicewatch {

class HttpConnection;

using ClientId = std::uint64_t;

// At the connection limit, connections of a lower priority are evicted first.
enum class ConnectionPriority : std::uint8_t { kUnauthenticated, kClient, kCritical };

// Sends the response to one request. Use it once, on the event loop's thread, during or after the handler's call.
// Sending has no effect if the client has disconnected.
class ResponseWriter {
 public:
  explicit ResponseWriter(std::shared_ptr<HttpConnection> connection) : connection_(std::move(connection)) {}

  void send(HttpResponse response) const;
  void send_error(const HttpError& error) const;
  // Runs `task`, and converts an exception to an error response as for `HttpService::handle_request`.
  void send_error_on_exception(const Task& task) const;
  // Both set arguments of `HttpService::on_response`. `name` must have static storage duration.
  void set_route_name(const char* name) const;
  void disable_timing() const;
  // Marks the connection as authenticated. Throws HttpError 429 if `priority` is at its connection limit.
  void admit_client(ConnectionPriority priority) const;
  // Identifies the client, for fair sharing of CPU time and memory. The default is 0.
  void set_client_id(ClientId id) const;
  ClientId get_client_id() const;
  // Runs `task` if either side closes the connection before the response is sent. `task` must not send a response or
  // destroy this writer, but can post a task that does.
  void on_disconnect(Task task) const;
  // Returns the time since the kernel received the last byte of the request. Makes a system call.
  Millis get_request_age() const;

  // An alternative to `send`: starts a response that continues until the connection closes.
  void start_stream(std::string_view content_type) const;
  void write(std::string_view text) const;
  void end_stream() const;
  bool is_open() const;
  // Returns true if all output has been passed to the kernel.
  bool is_drained() const;

 private:
  std::shared_ptr<HttpConnection> connection_;
};

}  // namespace slicewatch
