#include "transport/http_connection.h"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>

namespace slicewatch {
namespace {

constexpr int kIdleTimeoutSeconds = 120;
// Exceeds the maximum duration of a long poll.
constexpr int kHandlerTimeoutSeconds = 70;
constexpr int kResponseTimeoutSeconds = 30;
constexpr int kCloseTimeoutSeconds = 2;
constexpr std::size_t kChunkBytes = std::size_t{64} * 1024;
// The number of chunks of a large body to send before yielding to other connections.
constexpr int kChunksPerYield = 16;

// Clears `container`. Keeps a small allocation for the next request and frees a large allocation.
template <typename Container>
void clear_buffer(Container& container) {
  container.clear();
  if (container.capacity() * sizeof(typename Container::value_type) > 2 * kMinReadBytes) container.shrink_to_fit();
}

HttpError make_buffer_limit_error() {
  const std::string detail = fmt::format("connection buffers exceed the limit of {} bytes; retry after 1 s",
                                         ConnectionTable::kMaxBufferedBytes);
  return {503, detail, {{"Retry-After", "1"}}};
}

}  // namespace

tcp_info get_tcp_info(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

HttpConnection::HttpConnection(Socket socket, const HttpService& service, const std::optional<TlsServer>& tls,
                               std::shared_ptr<ConnectionTable> table)
    : socket_(std::move(socket)), service_(service), table_(std::move(table)), table_entry_(table_->add(*this)) {
  if (tls) tls_ = std::make_unique<TlsSession>(*tls);
  boost::system::error_code ignored;
  static_cast<void>(socket_.set_option(boost::asio::ip::tcp::no_delay(true), ignored));
  static_cast<void>(socket_.non_blocking(true, ignored));
}

HttpConnection::~HttpConnection() { table_->remove(table_entry_); }

void HttpConnection::resume() {
  if (std::exchange(is_running_, true)) return;
  for (bool has_more = true; has_more;) {
    has_more = serve_buffered_requests();
    is_closing_ |= is_input_closed_ && !has_more && !awaiting_response_;
    const bool is_flushed = flush();
    const std::size_t ciphertext_bytes = tls_ ? tls_->get_outgoing().size() : 0;
    table_->set_buffered_bytes(table_entry_,
                               request_.body.size() + output_.size() + large_body_.size() + ciphertext_bytes);
    if (!is_flushed) return;
  }
  if (awaiting_response_) {
    if (input_.size() == 0) input_.shrink_to_fit();
    is_running_ = false;
    return;
  }
  if (is_closing_) {
    // Closing with unread input would send a TCP reset and discard the response, so read until the client closes.
    boost::system::error_code ignored;
    static_cast<void>(socket_.shutdown(Socket::shutdown_send, ignored));
    seconds_to_timeout_ = std::min(seconds_to_timeout_, kCloseTimeoutSeconds);
    input_.clear();
  }
  start_read();
}

void HttpConnection::send(HttpResponse response) {
  if (response.body.size() > kChunkBytes && response.status < 400 && table_->is_over_buffer_limit()) {
    send_error(make_buffer_limit_error());
    return;
  }
  if (!std::exchange(awaiting_response_, false) || !parser_) return;
  on_disconnect_ = nullptr;
  const bool omits_body = parser_->is_head_request();
  record_response(response.status);
  append_response_head(output_, response, is_closing_);
  if (omits_body) response.body.clear();
  if (response.body.size() > kChunkBytes) {
    large_body_.swap(response.body);
  } else {
    output_ += response.body;
  }
  parser_.reset();
  seconds_to_timeout_ = kIdleTimeoutSeconds;
  resume();
}

void HttpConnection::send_error(const HttpError& error) {
  send({error.status,
        service_.encode_error(error.status, get_status_title(error.status), error.what(), error.problem_type,
                              error.candidates),
        error.headers});
}

void HttpConnection::record_response(int status) {
  if (!service_.on_response) return;
  service_.on_response(
      route_name_ == nullptr ? "other" : route_name_, status,
      dispatch_time_ ? std::optional(std::chrono::steady_clock::now() - *dispatch_time_) : std::nullopt);
  route_name_ = nullptr;
  dispatch_time_.reset();
}

void HttpConnection::start_stream(std::string_view content_type) {
  disable_timing();
  record_response(200);
  is_closing_ = is_streaming_ = true;
  write(format_stream_head(content_type));
  if (parser_ && parser_->is_head_request()) end_stream();
}

void HttpConnection::write(std::string_view text) {
  if (!awaiting_response_) return;
  output_ += text;
  seconds_to_timeout_ = kResponseTimeoutSeconds;
  resume();
}

void HttpConnection::end_stream() {
  if (std::exchange(awaiting_response_, false)) resume();
}

void HttpConnection::on_disconnect(Task task) {
  on_disconnect_ = std::move(task);
  has_unread_input_ = false;
  socket_.async_wait(Socket::wait_read, [weak_self = weak_from_this()](boost::system::error_code /*error*/) {
    if (const auto self = weak_self.lock()) self->check_disconnect();
  });
}

void HttpConnection::check_disconnect() {
  if (!on_disconnect_) return;
  pollfd descriptor{.fd = socket_.native_handle(), .events = POLLRDHUP};
  has_unread_input_ = socket_.is_open() && poll(&descriptor, 1, 0) <= 0;
  if (!has_unread_input_) std::exchange(on_disconnect_, nullptr)();
}

void HttpConnection::check_timeout() {
  if (has_unread_input_) check_disconnect();
  if (seconds_to_timeout_-- != 0) return;
  const HttpError read_timeout(408, fmt::format("the request was not received within {} s", kReadTimeoutSeconds));
  close_with_error(awaiting_response_ ? HttpError(503, "the request handler timed out") : read_timeout);
}

void HttpConnection::admit_client(ConnectionPriority priority) {
  if (table_entry_->priority != ConnectionPriority::kUnauthenticated || table_->raise_priority(table_entry_, priority))
    return;
  is_closing_ = true;
  throw HttpError(429, table_->describe_limit(priority));
}

Millis HttpConnection::get_request_age() { return Millis(get_tcp_info(socket_.native_handle()).tcpi_last_data_recv); }

void HttpConnection::close_with_error(const HttpError& error) {
  if (const Task callback = std::exchange(on_disconnect_, nullptr)) callback();
  if (parser_ && !is_streaming_ && is_drained()) {
    // With `is_running_` set, `send_error` only appends to `output_`.
    awaiting_response_ = is_closing_ = is_running_ = true;
    send_error(error);
    flush();
  }
  boost::system::error_code ignored;
  static_cast<void>(socket_.close(ignored));
  table_->mark_closed(table_entry_);
}

// Returns true if it stopped only because the pending output is large, so the caller must flush and call it again.
bool HttpConnection::serve_buffered_requests() {
  while (!awaiting_response_ && !is_closing_ && input_.size() > 0) {
    if (output_.size() > kChunkBytes || !large_body_.empty()) return true;
    if (!parser_) {
      parser_.emplace(request_);
      seconds_to_timeout_ = kReadTimeoutSeconds;
    }
    try {
      input_.consume(parser_->parse_input({static_cast<const char*>(input_.data().data()), input_.size()}));
      if (!parser_->is_done() && request_.body.size() > kChunkBytes && table_->is_over_buffer_limit())
        throw make_buffer_limit_error();
    } catch (const HttpError& error) {
      awaiting_response_ = is_closing_ = true;
      send_error(error);
      clear_buffer(request_.body);
      break;
    }
    if (!parser_->is_done()) {
      if (parser_->take_expect_continue()) output_ += "HTTP/1.1 100 Continue\r\n\r\n";
      break;
    }
    is_closing_ = !parser_->is_keep_alive();
    dispatch_request();
  }
  return false;
}

void HttpConnection::dispatch_request() {
  awaiting_response_ = true;
  seconds_to_timeout_ = kHandlerTimeoutSeconds;
  if (service_.on_response) dispatch_time_ = std::chrono::steady_clock::now();
  const ResponseWriter writer(shared_from_this());
  writer.send_error_on_exception([&] { service_.handle_request(request_, writer); });
  clear_buffer(request_.path);
  clear_buffer(request_.query);
  clear_buffer(request_.headers);
  clear_buffer(request_.body);
}

// Returns true if all output was sent. Otherwise a wait for writability is pending, or the connection has failed.
bool HttpConnection::flush() {
  for (int chunk_count = 0; write_output(); ++chunk_count) {
    if (large_body_.empty()) return true;
    if (chunk_count == kChunksPerYield) {
      resume_when_writable();
      break;
    }
    output_.append(large_body_, large_body_offset_, kChunkBytes);
    large_body_offset_ += output_.size();
    if (large_body_offset_ < large_body_.size()) continue;
    clear_buffer(large_body_);
    large_body_offset_ = 0;
  }
  return false;
}

bool HttpConnection::write_output() {
  if (tls_) {
    tls_->send(output_);
    clear_buffer(output_);
    if (is_closing_ && !awaiting_response_ && large_body_.empty()) tls_->close();
  }
  std::string& bytes = tls_ ? tls_->get_outgoing() : output_;
  boost::system::error_code error;
  while (sent_bytes_ < bytes.size() && !error)
    sent_bytes_ += socket_.write_some(boost::asio::buffer(bytes) + sent_bytes_, error);
  if (!error) {
    sent_bytes_ = 0;
    clear_buffer(bytes);
    return true;
  }
  has_failed_ = error != boost::asio::error::would_block;
  if (!has_failed_) resume_when_writable();
  return false;
}

void HttpConnection::resume_when_writable() {
  seconds_to_timeout_ = kResponseTimeoutSeconds;
  socket_.async_wait(Socket::wait_write, [self = shared_from_this()](boost::system::error_code error) {
    self->is_running_ = self->has_failed_ = error.failed();
    self->resume();
  });
}

void HttpConnection::start_read() {
  if (input_.size() == 0 && input_.capacity() > read_size_) input_.shrink_to_fit();
  auto on_read = [self = shared_from_this()](boost::system::error_code error, std::size_t bytes) {
    if (error) return;
    self->tls_ && !self->is_closing_ ? self->decrypt(bytes) : self->input_.commit(bytes);
    self->read_size_ = bytes == self->read_size_ ? std::min(4 * bytes, kChunkBytes) : kMinReadBytes;
    self->is_running_ = false;
    self->resume();
  };
  socket_.async_read_some(input_.prepare(read_size_), std::move(on_read));
}

// Decrypts the `bytes` bytes of ciphertext in the uncommitted part of `input_`, and commits the plaintext.
void HttpConnection::decrypt(std::size_t bytes) {
  static thread_local std::string plaintext;
  plaintext.clear();
  const auto status = tls_->receive({static_cast<const char*>(input_.data().data()) + input_.size(), bytes}, plaintext);
  input_.commit(boost::asio::buffer_copy(input_.prepare(plaintext.size()), boost::asio::buffer(plaintext)));
  is_input_closed_ = status != TlsSession::Status::kOpen;
  if (status != TlsSession::Status::kPlainHttp) return;
  tls_.reset();
  const HttpResponse response{
      400, service_.encode_error(400, get_status_title(400), "this port requires TLS: use https://", {}, {})};
  append_response_head(output_, response, true);
  output_ += response.body;
}

}  // namespace slicewatch
