#pragma once

#include <mutex>
#include <random>
#include <thread>

#include "client/registry_client.h"
#include "tests/robustness/operation_history.h"

namespace slicewatch {

// HTTP clients that compete for v4 slices, poll the fleet, and record every response. They send requests to every
// registry, whether or not it is the leader.
class RecordingClients {
 public:
  RecordingClients(RegistryCredentials credentials, int seed);

  // Stops the clients and returns their history. A registry must be serving requests.
  OperationHistory stop_clients();

 private:
  struct ClientState {
    std::mt19937 random_engine;
    std::vector<RegistryClient> connections;
  };

  void run_reservation_client(const std::stop_token& stop, int client_index, int seed);
  RecordedOperation::Result send_operation(ClientState& client, RecordedOperation operation,
                                           const std::string& body = "");
  void poll_ready_slices(const std::stop_token& stop, const std::string& url);
  void run_token_client(const std::stop_token& stop);
  void read_events(RegistryClient& registry);

  RegistryCredentials credentials_;
  std::mutex mutex_;
  OperationHistory history_;
  std::vector<std::string> acknowledged_tokens_;  // by name
  std::string last_event_;
  std::int64_t last_sequence_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace slicewatch
