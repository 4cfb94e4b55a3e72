#include "agent/agent_metrics.h"

#include "protocol/capacity_metrics.h"

namespace slicewatch {

void AgentMetrics::record_probe_run(const std::string& probe, Seconds duration) {
  if (!is_enabled()) return;
  const std::scoped_lock lock(mutex_);
  ProbeStatistics& statistics = probe_statistics_[probe];
  ++statistics.run_count;
  statistics.total_duration += duration;
}

void AgentMetrics::record_exchange(bool is_success, Seconds duration) {
  if (!is_enabled()) return;
  const std::scoped_lock lock(mutex_);
  exchange_durations_.observe(duration);
  failed_exchange_count_ += is_success ? 0 : 1;
}

void AgentMetrics::record_request(const char* route, int status, std::optional<Seconds> duration) {
  if (!is_enabled()) return;
  const std::scoped_lock lock(mutex_);
  requests_.record_request(route, status, duration);
}

std::string AgentMetrics::format_metrics(const std::shared_ptr<const Report>& report, LinkState link_state) const {
  MetricsWriter text;
  text.begin_gauge("agent_link_state", "1 for the current state of the registry connection.")
      .add_state_set({}, "state", link_state);
  if (report) {
    Capacity capacity;
    capacity.add({report});
    write_capacity_metrics(text, "agent_", capacity.get_groups({}), false);
    text.begin_gauge("agent_chip_health", "1 for the current health of the chip.");
    for (const Chip& chip : report->chips) text.add_state_set({{"chip", chip.id}}, "health", chip.health);
    text.begin_gauge("agent_problems", "Problems in the report.").add_sample({}, report->problems.size());
  }
  const std::scoped_lock lock(mutex_);
  text.begin_counter("agent_probe_runs_total", "Completed runs of each probe.");
  for (const auto& [probe, statistics] : probe_statistics_) text.add_sample({{"probe", probe}}, statistics.run_count);
  text.begin_counter("agent_probe_seconds_total", "Total duration of the completed runs of each probe.");
  for (const auto& [probe, statistics] : probe_statistics_)
    text.add_sample({{"probe", probe}}, statistics.total_duration);
  text.begin_counter("agent_report_blocked_seconds_total", "Time spent waiting for the registry.")
      .add_sample({}, exchange_durations_.sum);
  text.begin_histogram("agent_contact_duration_seconds", "Duration of one heartbeat or report.")
      .add_sample({}, exchange_durations_);
  text.begin_counter("agent_contact_failures_total", "Heartbeats and reports that failed.")
      .add_sample({}, failed_exchange_count_);
  write_request_metrics(text, "agent_", requests_);
  return text.take_text();
}

}  // namespace slicewatch
