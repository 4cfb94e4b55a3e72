#pragma once

// The responses that clients received and the faults that were injected during a test run, and the checker for them.

#include <map>
#include <string>
#include <vector>

#include "util/time.h"

namespace slicewatch {

struct TimeSpan {
  Time start;
  Time end = Time::max();
};

// One HTTP request about a reservation.
struct RecordedOperation {
  enum class Kind : std::uint8_t { kReserve, kRenew, kGet, kRelease };
  // kRejected means that there are too few slices, or that the reservation does not exist.
  enum class Result : std::uint8_t { kUnknown, kSucceeded, kRejected };

  bool has_grant() const { return fence > 0; }

  Kind kind = Kind::kReserve;
  std::string id;  // of the reservation; ids are never reused
  Millis ttl{};
  TimeSpan time;
  Result result = Result::kUnknown;
  std::int64_t fence = 0;  // of the grant in the response, if any
  std::vector<std::string> host_ids;
};

struct HostObservation {
  TimeSpan time;
  std::vector<std::string> host_ids;
};

struct OperationHistory {
  std::vector<RecordedOperation> operations;
  std::vector<HostObservation> ready_observations;  // the hosts of the slices that were reported as ready
  std::vector<HostObservation> dead_observations;
  std::multimap<std::string, TimeSpan> agent_outages;    // by host id: when the agent was not running
  std::multimap<std::string, TimeSpan> host_partitions;  // by host id: when a network fault may have hidden the leader
  std::vector<TimeSpan> packet_loss_spans;               // when packets could be lost and retransmitted
  std::vector<std::string> lost_items;                   // acknowledged tokens and events that were later missing
  Millis timing_tolerance{};                             // for clock reads and signal delivery
};

// Returns a "rule: details" text per violation. The rules are "held twice", "lost", "fence", "wrongly ready" and
// "wrongly dead".
std::vector<std::string> find_violations(const OperationHistory& history);

// Returns one line per operation, for diagnosing a failure.
std::string format_operations(const OperationHistory& history);

// Returns the integer in the environment variable `variable`, which sets the length or the seed of a run.
int read_test_parameter(const char* variable, int default_value);

}  // namespace slicewatch
