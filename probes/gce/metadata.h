#pragma once

#include <expected>
#include <optional>
#include <string>

#include "probes/gce/metadata_facts.h"
#include "transport/http_client.h"

namespace slicewatch {

// Returns "host" or "host:port". Returns nullopt outside GCE, where the metadata address belongs to another cloud's
// server or to an arbitrary machine and must not be contacted.
std::optional<std::string> select_metadata_host(std::string_view override_host, std::string_view dmi_product_name);
// Passes GCE_METADATA_HOST and this machine's DMI product name to select_metadata_host.
std::optional<std::string> detect_metadata_host();

struct WatchedMetadataKey {
  std::string key;
  std::string etag;
  std::string value;  // from the last valid response; empty if the key is absent
};

// Requests individual keys, never a directory, because directories also contain SSH keys and startup scripts.
class MetadataClient {
 public:
  explicit MetadataClient(std::string host);

  // Returns either all keys or an error, so that a partial read never changes the host's identity. After an error, the
  // next call resumes at the key that failed, so that repeated calls complete the read from a slow server.
  MetadataFacts read_all_keys(Millis timeout);
  // Waits up to 60 s for the value to change. Returns false if no valid response was received.
  bool wait_for_change(WatchedMetadataKey& watched_key);

 private:
  // Succeeds if `response` is from a metadata server and contains a value or reports an absent key.
  std::expected<void, std::string> validate_response(const ClientResponse& response);
  ClientRequest build_request(std::string_view path, Fields query = {}) const;
  ClientResponse get_with_retries(std::string_view path, Time deadline);

  std::string host_;
  HttpClient client_;
  Variables partial_values_;
  std::size_t next_key_index_ = 0;
  bool is_verified_ = false;  // the last 200 response had the Metadata-Flavor header
};

}  // namespace slicewatch
