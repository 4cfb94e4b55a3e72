#pragma once

#include <random>

#include "registry/election/candidate.h"
#include "registry/store/commit_queue.h"
#include "tests/robustness/operation_history.h"
#include "tests/support/fake_etcd.h"

namespace slicewatch {

// Bugs that the simulation injects around the product code, to verify that the checker detects them.
enum class InjectedBug : std::uint8_t {
  kNone,
  kRespondsBeforeCommit,
  kCommitsWithoutFencing,
  kLosesValidityPeriod,
  kIgnoresHeartbeatAge,
  kLosesFenceCounter,
  kDropsHeartbeatsWithoutLease
};

// The environment that the simulated registries share.
struct SimulatedEnvironment {
  // Returns a number in [0, count). Unlike the standard distributions, it is the same with every standard library.
  int draw_random(int count) { return static_cast<int>(random_engine() % static_cast<unsigned>(count)); }

  std::mt19937 random_engine;
  InjectedBug bug = InjectedBug::kNone;
  Time now{std::chrono::hours(1)};
  FakeEtcd etcd;
  WriteBatch stored_records;
  OperationHistory history;
};

// Runs the product's Candidate, CommitQueue, RegistryState and record codecs on virtual time. Only the I/O and the
// request handlers are modelled.
class SimulatedRegistry {
 public:
  explicit SimulatedRegistry(SimulatedEnvironment& environment) : environment_(environment) {}

  void run_step();
  void restart_process();
  void resign_leadership();
  void receive_heartbeat(const Report& report) { heartbeats_[report.host_id] = {&report, environment_.now}; }
  // Serves the operation at `index` of the history.
  void serve_operation(std::size_t index, int slice_count, bool can_queue);
  void observe_hosts();

  Time frozen_until;
  Time partitioned_until;  // etcd is unreachable until this time

 private:
  struct SimulatedTerm {
    SimulatedTerm(SharedLeadership new_leadership, const FleetConfig& config, WriteBatch records, Time now)
        : leadership(std::move(new_leadership)), state(config, std::move(records), {}, now) {}

    SharedLeadership leadership;
    RegistryState state;
    CommitQueue commit_queue{state};
    const WriteBatch* in_flight_batch = nullptr;
  };

  void run_election();
  void start_term(const SharedLeadership& leadership);
  void poll_commit_queue();
  std::optional<std::string> execute_commit();
  void process_heartbeats();
  void respond_when_stored(std::size_t index);
  void record_response(std::size_t index);
  bool can_serve() const;

  SimulatedEnvironment& environment_;
  Candidate candidate_{{}, FakeEtcd::kLeaseTtl};
  std::optional<EtcdResponse> delayed_response_;
  std::unique_ptr<SimulatedTerm> term_;
  std::map<std::string, std::pair<const Report*, Time>> heartbeats_;  // unprocessed, with their arrival times
};

}  // namespace slicewatch
