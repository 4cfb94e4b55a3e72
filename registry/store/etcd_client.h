#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "os/files.h"
#include "protocol/json.h"
#include "transport/http_client.h"

namespace slicewatch {

struct EtcdSettings {
  std::vector<std::string> urls;  // empty if the store is SQLite
  std::string prefix = "/slicewatch/";
  Path ca_file;
  Path certificate_file;
  Path key_file;
  std::string user;
  std::string password;
  std::chrono::seconds lease_ttl{2};

  bool is_enabled() const { return !urls.empty(); }
  bool operator==(const EtcdSettings&) const = default;
};

// A client of etcd's JSON gateway that prefers the member that last responded. Calls block and throw StoreError. Not
// thread-safe. A call may reach etcd more than once, and may take effect after it has failed. Keys are relative to
// EtcdSettings::prefix, and each `timeout` applies per member.
class EtcdClient {
 public:
  struct Entry {
    std::string key;
    std::string value;
    std::int64_t revision = 0;  // of the last modification
    std::int64_t lease_id = 0;
  };
  struct Page {
    std::vector<Entry> entries;
    std::int64_t revision = 0;  // etcd's current revision
    bool has_more = false;
  };
  struct Range {
    std::string key_prefix;
    std::string start_key = key_prefix;
    std::int64_t revision = 0;  // 0 reads the current revision
    int limit = 0;
  };

  explicit EtcdClient(const EtcdSettings& settings) : EtcdClient(std::make_shared<SharedState>(settings)) {}
  // Returns a client for another thread. Both share the preferred member, the cluster id and the authentication token.
  EtcdClient clone() const { return EtcdClient(shared_); }
  const EtcdSettings& get_settings() const { return shared_->settings; }
  // Returns the cluster id in the last response.
  std::string get_cluster_id() const;

  // Posts `body` to /v3/`route` on one member after another, until a member accepts the request.
  Json call_route(std::string_view route, std::string_view body, Millis timeout);
  Page read_range(const Range& range, Millis timeout);
  // Each element is a result of the `encode_` methods, or several joined by commas. Returns the transaction's revision,
  // or 0 if a condition failed.
  std::int64_t run_transaction(const std::vector<std::string>& conditions, const std::vector<std::string>& operations,
                               Millis timeout);

  std::string encode_put(std::string_view key, std::string_view value, std::int64_t lease_id = 0) const;
  // With `end_key`, deletes the range [key, end_key).
  std::string encode_delete(std::string_view key, std::string_view end_key = {}) const;
  // Requires that `key` was last modified at `revision`, or, if that is 0, that `key` does not exist.
  std::string encode_revision_condition(std::string_view key, std::int64_t revision) const;
  // Requires that the value of `key` is "LESS" or "GREATER" (`relation`) than `value`.
  std::string encode_value_condition(std::string_view key, std::string_view relation, std::string_view value) const;

 private:
  struct SharedState {
    const EtcdSettings settings;
    std::atomic<std::size_t> preferred_member_index = 0;
    std::mutex mutex;  // guards the members below
    std::string cluster_id;
    std::optional<std::string> auth_token;  // the empty string if etcd has authentication disabled
  };

  explicit EtcdClient(std::shared_ptr<SharedState> shared);
  ClientResponse send_authenticated(const std::string& member_url, std::string_view route, std::string_view body,
                                    Millis timeout);
  ClientResponse send_post(const std::string& url, std::string_view body, const std::string& auth_token,
                           Millis timeout);
  std::string encode_key(std::string_view key) const;

  std::shared_ptr<SharedState> shared_;
  HttpClient http_client_;
};

// Returns the first key after all keys that start with `key_prefix`, which must not be empty.
std::string get_prefix_end(std::string key_prefix);
// Returns the integer field `name`. The gateway encodes 64-bit integers as strings, and omits fields that are 0.
std::int64_t get_etcd_integer(const Json& object, const char* name);

}  // namespace slicewatch
