#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <stop_token>

#include "cli/simulator/simulated_fleet.h"
#include "client/join_string.h"

namespace slicewatch {

struct SimulatedHost {
  const SimulatedSlice* slice;
  int worker_id;
};

// Shared by all threads of a simulation.
struct SimulationState {
  std::atomic<int> started_host_count = 0;
  std::atomic<bool> are_faults_active = false;
  std::atomic<bool> are_heartbeats_late = false;
  std::function<void(const std::string& error_message)> on_error;
};

// Sends the reports and heartbeats of `hosts` over one connection until a stop is requested.
void simulate_hosts(const std::stop_token& stop_token, std::span<const SimulatedHost> hosts,
                    const RegistryCredentials& credentials, SimulationState& state);

}  // namespace slicewatch
