#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <string>

#include "os/files.h"
#include "util/text.h"

namespace slicewatch {

// A TCP client for sending malformed or partial HTTP.
class RawSocket {
 public:
  // Connects to the port of `url` on 127.0.0.1.
  explicit RawSocket(const std::string& url) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const auto port = static_cast<std::uint16_t>(parse_int(get_last_segment(url, ':'), 1, 65535));
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const timeval timeout{.tv_sec = 25};
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      throw_errno("connect to", url);
  }

  RawSocket& send(std::string_view bytes) {
    ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return *this;
  }

  bool has_input() const {
    char byte = 0;
    return recv(socket_.get(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
  }

  // Reads until `marker` is received. Appends "<closed>" at end of file, or "<failed>" on an error or a timeout.
  std::string read_until(std::string_view marker = "<closed>") {
    std::string text;
    std::array<char, 65536> buffer{};
    while (text.find(marker, text.size() - std::min(text.size(), 2 * buffer.size())) == std::string::npos) {
      const ssize_t bytes_read = recv(socket_.get(), buffer.data(), buffer.size(), 0);
      if (bytes_read <= 0) return text + (bytes_read == 0 ? "<closed>" : "<failed>");
      text.append(buffer.data(), bytes_read);
    }
    return text;
  }

 private:
  FileDescriptor socket_;
};

}  // namespace slicewatch
