#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "model/report.h"
#include "protocol/metrics_writer.h"

namespace slicewatch {

enum class LinkState : std::uint8_t { kConnected, kDisconnected, kNotJoined };
constexpr auto get_enum_names(LinkState /*tag*/) {
  return make_string_array("connected", "disconnected", "not_joined");
}

// Collects the agent's /metrics, unless the agent's or the registry's settings disable metrics. Thread-safe.
class AgentMetrics {
 public:
  void set_enabled_locally(bool value) { is_enabled_locally_ = value; }
  void set_enabled_by_registry(bool value) { is_enabled_by_registry_ = value; }
  bool is_enabled() const { return is_enabled_locally_ && is_enabled_by_registry_; }

  void record_probe_run(const std::string& probe, Seconds duration);
  void record_exchange(bool is_success, Seconds duration);
  void record_request(const char* route, int status, std::optional<Seconds> duration);
  // `report` is null before the first assessment.
  std::string format_metrics(const std::shared_ptr<const Report>& report, LinkState link_state) const;

 private:
  struct ProbeStatistics {
    std::int64_t run_count = 0;
    Seconds total_duration{};
  };

  std::atomic<bool> is_enabled_locally_ = true;
  std::atomic<bool> is_enabled_by_registry_ = true;
  mutable std::mutex mutex_;
  std::map<std::string, ProbeStatistics> probe_statistics_;
  Histogram exchange_durations_;
  std::int64_t failed_exchange_count_ = 0;
  HttpRequestMetrics requests_;
};

}  // namespace slicewatch
