#pragma once

#include <netinet/tcp.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <optional>

#include "transport/connection_table.h"
#include "transport/request_parser.h"

namespace slicewatch {

inline constexpr int kReadTimeoutSeconds = 10;
// A heartbeat fits in kMinReadBytes, which keeps the memory per agent connection small.
inline constexpr std::size_t kMinReadBytes = 512;

tcp_info get_tcp_info(int socket);

// One client connection. It handles one request at a time, and is kept alive by pending I/O or a ResponseWriter.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  // A concrete executor type avoids copying a type-erased executor in every operation.
  using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

  HttpConnection(Socket socket, const HttpService& service, const std::optional<TlsServer>& tls,
                 std::shared_ptr<ConnectionTable> table);
  HttpConnection(const HttpConnection&) = delete;
  HttpConnection& operator=(const HttpConnection&) = delete;
  ~HttpConnection();

  // Handles buffered requests, sends pending output, then starts the next asynchronous read or write.
  void resume();
  void send(HttpResponse response);
  void send_error(const HttpError& error);
  void start_stream(std::string_view content_type);
  void write(std::string_view text);
  void end_stream();
  bool is_open() const { return socket_.is_open() && !has_failed_; }
  bool is_drained() const { return output_.empty() && large_body_.empty() && (!tls_ || tls_->get_outgoing().empty()); }
  void set_route_name(const char* name) { route_name_ = name; }
  void disable_timing() { dispatch_time_.reset(); }
  // Must be called once per second. Counting calls avoids a timer and a clock read per request.
  void check_timeout();
  void admit_client(ConnectionPriority priority);
  void on_disconnect(Task task);
  void set_client_id(ClientId id) { client_id_ = id; }
  ClientId get_client_id() const { return client_id_; }
  Millis get_request_age();
  bool is_idle() const { return !parser_ && is_drained(); }
  // Closes the socket. If a request is in progress, first sends `error` if that is possible without blocking.
  void close_with_error(const HttpError& error);

 private:
  bool serve_buffered_requests();
  void dispatch_request();
  void record_response(int status);
  void check_disconnect();
  bool flush();
  bool write_output();
  void resume_when_writable();
  void start_read();
  void decrypt(std::size_t bytes);

  Socket socket_;
  const HttpService& service_;
  std::shared_ptr<ConnectionTable> table_;
  ConnectionTable::Handle table_entry_;
  std::unique_ptr<TlsSession> tls_;
  boost::beast::flat_buffer input_;
  std::string output_;
  std::size_t sent_bytes_ = 0;
  // Sent after `output_` in chunks, because copying or encrypting it in one step would stall the event loop.
  std::string large_body_;
  std::size_t large_body_offset_ = 0;
  std::size_t read_size_ = kMinReadBytes;
  HttpRequest request_;
  std::optional<RequestParser> parser_;
  ClientId client_id_ = 0;
  Task on_disconnect_;
  const char* route_name_ = nullptr;
  std::optional<std::chrono::steady_clock::time_point> dispatch_time_;
  int seconds_to_timeout_ = kReadTimeoutSeconds;
  bool is_running_ = false;         // `resume` is on the stack, or pending I/O will call it
  bool awaiting_response_ = false;  // the handler has not sent a response yet
  bool is_closing_ = false;
  bool is_input_closed_ = false;
  bool has_failed_ = false;
  bool is_streaming_ = false;
  bool has_unread_input_ = false;  // if true, EOF raises no read event, so `check_timeout` polls for it
};

}  // namespace slicewatch
