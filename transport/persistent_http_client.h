#pragma once

#include "transport/http_client.h"

namespace slicewatch {

class CurlHandle;

// A minimal client for small, periodic, idempotent requests; it can send a request twice. It uses curl only for the
// connection and TLS, because a full curl transfer doubles the CPU cost of a process that wakes with cold caches.
class PersistentHttpClient {
 public:
  PersistentHttpClient();
  PersistentHttpClient(PersistentHttpClient&& other) noexcept;
  PersistentHttpClient& operator=(PersistentHttpClient&& other) noexcept;
  ~PersistentHttpClient();

  // Ignores `request.on_stream`.
  ClientResponse send(const ClientRequest& request);

 private:
  void close_connection();

  std::unique_ptr<CurlHandle> curl_;
  std::string origin_;  // empty if not connected
  int socket_ = -1;
};

}  // namespace slicewatch
