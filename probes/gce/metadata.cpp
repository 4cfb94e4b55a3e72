#include "probes/gce/metadata.h"

#include <algorithm>
#include <thread>

#include "os/clock.h"
#include "os/files.h"
#include "os/jitter.h"
#include "os/state_dir.h"
#include "transport/url.h"
#include "util/enum_names.h"

namespace slicewatch {
namespace {

constexpr std::string_view kDefaultMetadataHost = "metadata.google.internal";
// Bypasses DNS, which may be unavailable at boot and can exceed any timeout. The second address is for IPv6-only hosts.
constexpr const char* kMetadataResolveEntry = "metadata.google.internal:80:169.254.169.254,[fd20:ce::254]";

constexpr const char* kProjectKey = "project/project-id";
constexpr auto kMetadataKeys =
    make_string_array("instance/id", "instance/name", "instance/zone", "instance/machine-type", kAddressKey,
                      kPreemptedKey, kMaintenanceEventKey, kProjectKey);
constexpr auto kMetadataAttributes = make_string_array(
    "tpu-env", "accelerator-type", "agent-worker-number", "instance-id", "worker-network-endpoints", "created-by",
    "kube-labels", "cluster-name", "slicewatch-subcluster", "slicewatch-labels", "slicewatch-join");

constexpr int kMaxRetries = 5;
constexpr Millis kRequestTimeout{2000};

bool is_retryable_status(int status) { return status == 0 || status == 408 || status == 429 || status >= 500; }

bool has_flavor_header(const ClientResponse& response) {
  return find_field_value(response.headers, "Metadata-Flavor") == "Google";
}

}  // namespace

std::optional<std::string> select_metadata_host(std::string_view override_host, std::string_view dmi_product_name) {
  if (!override_host.empty()) return std::string(override_host);
  if (dmi_product_name == "Google" || dmi_product_name == "Google Compute Engine")
    return std::string(kDefaultMetadataHost);
  return std::nullopt;
}

std::optional<std::string> detect_metadata_host() {
  return select_metadata_host(trim(get_environment_variable("GCE_METADATA_HOST")),
                              read_trimmed_file("/sys/class/dmi/id/product_name"));
}

MetadataClient::MetadataClient(std::string host) : host_(std::move(host)), client_(kMetadataResolveEntry) {}

std::expected<void, std::string> MetadataClient::validate_response(const ClientResponse& response) {
  if (response.status == 0) return std::unexpected(response.error);
  if (response.status != 200 && response.status != 404)
    return std::unexpected(fmt::format("unexpected status HTTP {}", response.status));
  // The GKE metadata server for pods omits the header from errors, so a key that always exists is used to verify it.
  if (response.status == 404 && !has_flavor_header(response) && !is_verified_) {
    const ClientResponse project_response = get_with_retries(kProjectKey, get_monotonic_time() + kRequestTimeout);
    is_verified_ = project_response.status == 200 && has_flavor_header(project_response);
  }
  if (response.status == 200) is_verified_ = has_flavor_header(response);
  if (has_flavor_header(response) || is_verified_) return {};
  return std::unexpected("the response lacks Metadata-Flavor: Google");
}

MetadataFacts MetadataClient::read_all_keys(Millis timeout) {
  if (!is_authority(host_)) {
    return {.error = fmt::format("GCE_METADATA_HOST is {}, not a host or host:port", quote_text(host_))};
  }
  const Time deadline = get_monotonic_time() + timeout;
  std::vector<std::string> keys(kMetadataKeys.begin(), kMetadataKeys.end());
  for (const auto attribute : kMetadataAttributes) keys.push_back(fmt::format("instance/attributes/{}", attribute));
  for (; next_key_index_ < keys.size(); ++next_key_index_) {
    const ClientResponse response = get_with_retries(keys[next_key_index_], deadline);
    if (const auto validation = validate_response(response); !validation) return {.error = validation.error()};
    if (response.status == 200) partial_values_.emplace(keys[next_key_index_], trim(response.body));
  }
  next_key_index_ = 0;
  MetadataFacts facts{std::exchange(partial_values_, {})};
  // A failure is ignored: not every machine serves this key, and it is not part of the host's identity.
  if (WatchedMetadataKey upcoming{kUpcomingMaintenanceKey}; wait_for_change(upcoming))
    facts.values.emplace(upcoming.key, upcoming.value);
  return facts;
}

bool MetadataClient::wait_for_change(WatchedMetadataKey& watched_key) {
  if (!is_authority(host_)) return false;
  // Without an ETag, the request returns the current value immediately.
  const bool is_long_poll = !watched_key.etag.empty();
  ClientRequest request = build_request(
      watched_key.key, is_long_poll
                           ? Fields{{"wait_for_change", "true"}, {"last_etag", watched_key.etag}, {"timeout_sec", "60"}}
                           : Fields{});
  request.timeout = is_long_poll ? std::chrono::seconds(70) : kRequestTimeout;
  ClientResponse response = client_.send(request);
  watched_key.etag.clear();
  // For this key, the server responds with 503 and an error object if no maintenance is scheduled.
  if (watched_key.key == kUpcomingMaintenanceKey && response.status == 503 &&
      response.body.contains("no notifications"))
    response.status = 404;
  if (!validate_response(response)) return false;
  watched_key.value = response.status == 200 ? trim(response.body) : "";
  if (response.status == 200) watched_key.etag = find_field_value(response.headers, "ETag");
  return true;
}

ClientRequest MetadataClient::build_request(std::string_view path, Fields query) const {
  if (path == kUpcomingMaintenanceKey) query.emplace_back("alt", "json");
  return {.url = fmt::format("http://{}/computeMetadata/v1/{}{}", host_, path, make_target({}, query)),
          .headers = {{"Metadata-Flavor", "Google"}}};
}

ClientResponse MetadataClient::get_with_retries(std::string_view path, Time deadline) {
  ClientRequest request = build_request(path);
  for (int attempt = 0;; ++attempt) {
    request.timeout = std::min(kRequestTimeout, deadline - get_monotonic_time());
    ClientResponse response = client_.send(request);
    const Millis retry_delay = compute_backoff(attempt, Millis(2000));
    if (!is_retryable_status(response.status) || attempt == kMaxRetries ||
        get_monotonic_time() + 2 * retry_delay >= deadline)
      return response;
    std::this_thread::sleep_for(retry_delay);
  }
}

}  // namespace slicewatch
