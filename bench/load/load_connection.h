#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <optional>
#include <string>

#include "os/files.h"

namespace slicewatch {

// One non-blocking connection to a registry on loopback. With libcurl, the generator would use more CPU than the
// registry that it measures.
class LoadConnection {
 public:
  struct Response {
    int status = 0;
    int interval_ms = 0;  // 0 without the interval header
  };

  // `tls` is null for plain HTTP. The socket is added to `epoll` with `index` as its user data.
  LoadConnection(int port, SSL_CTX* tls, int epoll, std::uint32_t index);

  void queue_request(std::string_view request) { output_ += request; }
  // Both return false if the connection is lost.
  bool flush_output();
  bool read_input();
  std::optional<Response> take_response();

 private:
  // Returns the number of bytes transferred, 0 if the call would block, or -1 if the connection is lost.
  long normalize_io_result(long result) const;

  FileDescriptor socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_{nullptr, SSL_free};
  std::string output_;
  std::string input_;
  std::size_t consumed_bytes_ = 0;
};

}  // namespace slicewatch
