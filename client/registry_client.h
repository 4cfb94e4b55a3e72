#pragma once

#include <string>
#include <variant>

#include "client/join_string.h"
#include "transport/persistent_http_client.h"

namespace slicewatch {

// Returns true if the request had no effect and can be retried soon: the replica is not the leader, or is overloaded.
bool is_retry_requested(const ClientResponse& response);

// Sends authenticated HTTP requests to the leader among a registry's replicas. Blocking; for one thread at a time.
class RegistryClient {
 public:
  using HttpTransport = std::variant<HttpClient, PersistentHttpClient>;

  // `timeout` applies to each replica.
  RegistryClient(RegistryCredentials credentials, Millis timeout, HttpTransport transport = HttpClient())
      : credentials_(std::move(credentials)), timeout_(timeout), transport_(std::move(transport)) {}

  // The registry can receive the request more than once, so a non-idempotent POST needs a random `idempotency_key`.
  ClientResponse send_request(std::string method, std::string_view target, std::string_view host_key = {},
                              std::string_view body = {}, std::function<bool(std::string_view)> on_stream = nullptr,
                              std::string_view idempotency_key = {});
  // Returns an error message for the failed `response` of the last request.
  std::string format_error(const ClientResponse& response) const;
  const RegistryCredentials& get_credentials() const { return credentials_; }
  const std::string& get_url() const { return credentials_.urls[url_index_]; }

 private:
  ClientResponse send_once(const ClientRequest& request) {
    return std::visit([&](auto& transport) { return transport.send(request); }, transport_);
  }
  // Returns the failed response to /readyz, or std::nullopt if the current replica is ready.
  std::optional<ClientResponse> check_readiness();

  RegistryCredentials credentials_;
  Millis timeout_;
  std::size_t url_index_ = 0;
  bool has_leader_ = false;
  HttpTransport transport_;
};

}  // namespace slicewatch
