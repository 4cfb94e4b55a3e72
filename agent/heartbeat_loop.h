#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "agent/agent_metrics.h"
#include "agent/collect/fact_store.h"
#include "agent/credential_selector.h"
#include "client/host_reporter.h"
#include "client/registry_client.h"
#include "model/verdict.h"

namespace slicewatch {

// Sends reports and heartbeats to the registry. One thread calls `run_loop`; the other public methods are thread-safe.
class HeartbeatLoop {
 public:
  struct Status {
    bool is_connected = false;
    std::string url;
    std::string error;     // set if not connected
    std::string slice_id;  // from the last report that was sent
    std::string credentials_id;
    std::string warning;  // the reason why a new join string is not in use
  };

  HeartbeatLoop(std::shared_ptr<FactStore> fact_store, std::shared_ptr<AgentMetrics> metrics, std::string host_key)
      : fact_store_(std::move(fact_store)), metrics_(std::move(metrics)), host_key_(std::move(host_key)) {}

  [[noreturn]] void run_loop();
  // Sets the credentials from the settings or the join file. If they are empty, the instance metadata is used.
  void set_local_credentials(CredentialLookup credentials);
  // Returns true if the loop has completed an iteration since the previous call.
  bool take_progress_flag() { return has_progressed_.exchange(false); }
  Status get_status() const;
  // Requests the verdict of this host's slice and returns its JSON, or an empty string. It is never cached, because a
  // stale "ready" would be wrong. With `goal`, returns the brief verdict when the goal is met or after 2 s.
  std::string fetch_verdict(std::optional<RegistryClient>& client, std::optional<Goal> goal) const;
  bool has_joined() const;

 private:
  // Recreates `client` if the selected credentials have changed. Returns null if there are no credentials.
  RegistryClient* update_client(std::optional<RegistryClient>& client, Millis timeout) const;
  void select_credentials();
  void send_heartbeat_or_report(HostReporter& reporter, RegistryClient& registry, const std::string& reported_slice_id);
  void set_status(const Status& status);

  std::shared_ptr<FactStore> fact_store_;
  std::shared_ptr<AgentMetrics> metrics_;
  std::string host_key_;
  CredentialLookup metadata_credentials_;  // updated on each assessment, which every metadata change causes
  CredentialSelector credential_selector_;
  std::string credentials_id_;
  std::atomic<bool> has_progressed_ = false;
  mutable std::mutex mutex_;
  CredentialLookup local_credentials_;
  std::optional<RegistryCredentials> selected_credentials_;  // a copy for other threads
  Status status_{.error = "the first probes have not finished"};
};

}  // namespace slicewatch
