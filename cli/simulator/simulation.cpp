#include "cli/simulator/simulation.h"

#include <deque>
#include <queue>
#include <thread>

#include "client/host_reporter.h"
#include "os/clock.h"

namespace slicewatch {
namespace {

struct RunningHost {
  SimulatedHost host;
  HostReporter reporter;
  bool is_fault_active;
};

}  // namespace

void simulate_hosts(const std::stop_token& stop_token, std::span<const SimulatedHost> hosts,
                    const RegistryCredentials& credentials, SimulationState& state) {
  RegistryClient client(credentials, std::chrono::seconds(5), PersistentHttpClient());
  std::deque<RunningHost> running_hosts;
  using ScheduledRequest = std::pair<Time, RunningHost*>;
  std::priority_queue<ScheduledRequest, std::vector<ScheduledRequest>, std::greater<>> schedule;
  const auto send_and_reschedule = [&](RunningHost& running, Time now) {
    if (const auto result = running.reporter.send_heartbeat_or_report(client); !result) state.on_error(result.error());
    schedule.emplace(now + running.reporter.get_next_delay(), &running);
  };

  while (!stop_token.stop_requested()) {
    const Time now = get_monotonic_time();
    const Millis delay = schedule.empty() ? Millis::max() : schedule.top().first - now;
    if (delay <= Millis(0)) {
      if (delay < -kHeartbeatTimeout) state.are_heartbeats_late = true;
      RunningHost& running = *schedule.top().second;
      schedule.pop();
      if (state.are_faults_active && !std::exchange(running.is_fault_active, true)) {
        const auto report = make_simulated_report(*running.host.slice, running.host.worker_id, true);
        if (!report) continue;
        running.reporter.set_report(*report);
      }
      send_and_reschedule(running, now);
    } else if (!hosts.empty()) {
      // A host starts only when no heartbeat is due, so that starting a large fleet makes no running host silent.
      const SimulatedHost host = hosts.front();
      hosts = hosts.subspan(1);
      // A kDeadHost host sends one report, because the registry marks only registered hosts as dead.
      const bool is_fault_active = state.are_faults_active && host.slice->fault != SimulatedFault::kDeadHost;
      if (const auto report = make_simulated_report(*host.slice, host.worker_id, is_fault_active)) {
        // The key is deterministic: the registry rejects another key for a host id until that host is dead.
        running_hosts.push_back(
            {host, HostReporter(to_hex(compute_sha256(credentials.token + report->host_id))), is_fault_active});
        running_hosts.back().reporter.set_report(*report);
        send_and_reschedule(running_hosts.back(), now);
      }
      ++state.started_host_count;
    } else {
      std::this_thread::sleep_for(std::min(delay, Millis(50)));
    }
  }
}

}  // namespace slicewatch
