#pragma once

// The host's side of the report and heartbeat protocol. Errors are messages for the user.

#include <expected>

#include "client/registry_client.h"
#include "model/liveness.h"
#include "protocol/responses.h"

namespace slicewatch {

// Below the default `silent_after`, so a lost heartbeat is retried before the host becomes silent.
inline constexpr Millis kHeartbeatTimeout{1000};

// Checks that the registry accepts the token, `host_id` and `host_key`, without changing the registry's state.
std::expected<void, std::string> check_host_credentials(RegistryClient& client, const std::string& host_id,
                                                        std::string_view host_key);

// Delivers one host's reports and heartbeats, and computes the delay between requests.
class HostReporter {
 public:
  explicit HostReporter(std::string host_key) : host_key_(std::move(host_key)) {}

  void set_report(const Report& report);
  // Sends the report if it has changed or the registry requires it, and otherwise a heartbeat. Returns the response to
  // the report, or std::nullopt if only a heartbeat was sent.
  std::expected<std::optional<ReportResponse>, std::string> send_heartbeat_or_report(RegistryClient& client);
  // The time from the start of the last request to the start of the next.
  Millis get_next_delay() const;

 private:
  // Returns false if the registry does not have this revision of the report.
  std::expected<bool, std::string> send_heartbeat(RegistryClient& client);
  std::expected<ReportResponse, std::string> put_report(RegistryClient& client);

  std::string host_key_, report_body_, report_target_, heartbeat_target_;
  bool is_report_delivered_ = false;
  Millis base_interval_ = kDefaultInterval;
  std::optional<Millis> scaled_interval_;  // set while the registry lengthens the interval for a large fleet
  bool has_interval_grown_ = false;
  int failure_count_ = 0;
};

}  // namespace slicewatch
