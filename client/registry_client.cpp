#include "client/registry_client.h"

#include "protocol/problem.h"
#include "protocol/responses.h"

namespace slicewatch {
namespace {

constexpr std::size_t kMaxResponseBytes = std::size_t{512} << 20U;
constexpr Millis kReadinessTimeout{1000};

}  // namespace

ClientResponse RegistryClient::send_request(std::string method, std::string_view target, std::string_view host_key,
                                            std::string_view body, std::function<bool(std::string_view)> on_stream,
                                            std::string_view idempotency_key) {
  ClientRequest request{.method = std::move(method),
                        .headers = {{"Authorization", "Bearer " + credentials_.token}},
                        .body = body,
                        .timeout = timeout_,
                        .max_response_bytes = kMaxResponseBytes,
                        .pin = credentials_.pin,
                        .on_stream = std::move(on_stream)};
  if (!host_key.empty()) request.headers.emplace_back(kHostKeyHeader, host_key);
  if (!idempotency_key.empty()) request.headers.emplace_back(kIdempotencyKeyHeader, idempotency_key);
  const std::size_t url_count = credentials_.urls.size();
  std::pair<std::size_t, ClientResponse> best_failure;
  for (std::size_t attempt = 0; attempt < url_count; ++attempt, url_index_ = (url_index_ + 1) % url_count) {
    request.url = get_url() + std::string(target);
    auto readiness_failure =
        url_count > 1 && !has_leader_ && timeout_ > kReadinessTimeout ? check_readiness() : std::nullopt;
    const bool is_stream = request.on_stream && !readiness_failure;
    ClientResponse response = readiness_failure ? std::move(*readiness_failure) : send_once(request);
    has_leader_ = response.status != 0 && response.status < 500 && !is_stream;
    // A stream is not retried here: only the caller has the cursor from which to resume.
    if (has_leader_ || is_stream) return response;
    // Report the most informative failure: an error of the leader, then a request to retry, then no response.
    const auto get_error_rank = [](const ClientResponse& failure) {
      return std::pair(failure.status != 0, !is_retry_requested(failure));
    };
    if (attempt == 0 || get_error_rank(response) > get_error_rank(best_failure.second))
      best_failure = {url_index_, std::move(response)};
  }
  url_index_ = best_failure.first;
  return std::move(best_failure.second);
}

// Uses a short timeout, so that a stalled replica does not consume all of `timeout_`.
std::optional<ClientResponse> RegistryClient::check_readiness() {
  ClientResponse response =
      send_once({.url = get_url() + "/readyz", .timeout = kReadinessTimeout, .pin = credentials_.pin});
  return response.status == 0 || response.status >= 500 ? std::optional(std::move(response)) : std::nullopt;
}

bool is_retry_requested(const ClientResponse& response) {
  return response.status >= 400 && !find_field_value(response.headers, "Retry-After").empty();
}

std::string RegistryClient::format_error(const ClientResponse& response) const {
  if (response.status == 0) return fmt::format("cannot reach the registry at {}: {}", get_url(), response.error);
  const std::string detail = decode_problem(response.body).detail;
  if (response.status == 503 && is_retry_requested(response) && credentials_.urls.size() > 1)
    return fmt::format("none of the {} registries is serving; {} responded: {}", credentials_.urls.size(), get_url(),
                       detail);
  if (detail.empty())
    return fmt::format("{} responded with HTTP {} and no problem object, so it may not be a registry", get_url(),
                       response.status);
  return fmt::format("the registry at {} rejected the request with HTTP {}: {}", get_url(), response.status, detail);
}

}  // namespace slicewatch
