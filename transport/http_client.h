#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "transport/http.h"
#include "util/time.h"

namespace slicewatch {

struct ClientRequest {
  std::string method = "GET";
  std::string url;
  Fields headers;
  std::string_view body;
  Millis timeout{};  // for the complete request and response; must be positive
  std::size_t max_response_bytes = kMaxBodyBytes;
  // The public key pin of an https server. If empty, the certificate is verified against the trusted CAs.
  std::string_view pin;
  // Receives the body of a 200 response incrementally, and returns false to stop. Must not throw. If set, `timeout`
  // is the maximum time without data.
  std::function<bool(std::string_view)> on_stream;
};

struct ClientResponse {
  int status = 0;     // 0 if no response was received
  std::string error;  // set if `status` is 0; identical for repeats of the same failure
  bool timed_out = false;
  Fields headers;
  std::string body;

  // Returns the value of the Date header, if present.
  std::optional<WallTime> get_date() const;
};

// Sends blocking requests on a keep-alive connection, without proxies or redirects. Not thread-safe.
class HttpClient {
 public:
  // `resolve_entry` is "host:port:address,address", and bypasses DNS for that host (CURLOPT_RESOLVE).
  explicit HttpClient(const std::string& resolve_entry = "");
  HttpClient(HttpClient&& other) noexcept;
  HttpClient& operator=(HttpClient&& other) noexcept;
  ~HttpClient();

  // Sets the PEM files for later requests that have no pin. If `ca_file` is empty, the system CAs are trusted.
  void set_certificates(const std::string& ca_file, const std::string& certificate_file, const std::string& key_file);
  ClientResponse send(const ClientRequest& request);

 private:
  struct Session;
  std::unique_ptr<Session> session_;
};

}  // namespace slicewatch
