#include "bench/load/load_connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <charconv>

namespace slicewatch {
namespace {

int parse_number_after(std::string_view text, std::string_view label) {
  int number = 0;
  if (const auto position = text.find(label); position != std::string_view::npos)
    std::from_chars(text.data() + position + label.size(), text.data() + text.size(), number);
  return number;
}

}  // namespace

LoadConnection::LoadConnection(int port, SSL_CTX* tls, int epoll, std::uint32_t index)
    : socket_(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
  if (!socket_) throw_errno("open", "a socket");
  const int enabled = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
  // Uses 64 loopback addresses, because ephemeral port selection is slow with many connections to one address.
  const sockaddr_in address{
      AF_INET, htons(static_cast<std::uint16_t>(port)), {htonl(INADDR_LOOPBACK + (tls == nullptr ? 0 : index % 64))}};
  static_cast<void>(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address));
  epoll_event event{EPOLLIN | EPOLLOUT | EPOLLET, {.u32 = index}};
  epoll_ctl(epoll, EPOLL_CTL_ADD, socket_.get(), &event);
  if (tls == nullptr) return;
  ssl_.reset(SSL_new(tls));
  SSL_set_fd(ssl_.get(), socket_.get());
  SSL_set_connect_state(ssl_.get());
}

long LoadConnection::normalize_io_result(long result) const {
  if (result > 0) return result;
  if (!ssl_) return result < 0 && errno == EAGAIN ? 0 : -1;
  const int error = SSL_get_error(ssl_.get(), static_cast<int>(result));
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return 0;
  ERR_clear_error();
  return -1;
}

bool LoadConnection::flush_output() {
  while (!output_.empty()) {
    const long sent_bytes =
        normalize_io_result(ssl_ ? SSL_write(ssl_.get(), output_.data(), static_cast<int>(output_.size()))
                                 : write(socket_.get(), output_.data(), output_.size()));
    if (sent_bytes <= 0) return sent_bytes == 0;
    output_.erase(0, sent_bytes);
  }
  return true;
}

bool LoadConnection::read_input() {
  static std::array<char, 65536> buffer;
  input_.erase(0, std::exchange(consumed_bytes_, 0));
  while (true) {
    const long received_bytes = normalize_io_result(ssl_ ? SSL_read(ssl_.get(), buffer.data(), buffer.size())
                                                         : read(socket_.get(), buffer.data(), buffer.size()));
    if (received_bytes <= 0) return received_bytes == 0;
    input_.append(buffer.data(), received_bytes);
    if (received_bytes < std::ssize(buffer) / 8 && (!ssl_ || SSL_has_pending(ssl_.get()) == 0)) return true;
  }
}

std::optional<LoadConnection::Response> LoadConnection::take_response() {
  const std::string_view unread = std::string_view(input_).substr(consumed_bytes_);
  const auto header_end = unread.find("\r\n\r\n");
  if (header_end == std::string_view::npos) return std::nullopt;
  const std::string_view header = unread.substr(0, header_end);
  const std::size_t response_size = header_end + 4 + parse_number_after(header, "Content-Length: ");
  if (unread.size() < response_size) return std::nullopt;
  consumed_bytes_ += response_size;
  return Response{parse_number_after(header, "HTTP/1.1 "), parse_number_after(header, "Slicewatch-Interval-Ms: ")};
}

}  // namespace slicewatch
