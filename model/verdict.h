#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "model/host_assignment.h"
#include "model/liveness.h"
#include "model/report.h"
#include "util/sparse_bitset.h"

namespace slicewatch {

// In descending order of severity.
enum class SliceState : std::uint8_t { kBroken, kUncertain, kDraining, kInUse, kReady };
constexpr auto get_enum_names(SliceState /*tag*/) {
  return make_string_array("broken", "uncertain", "draining", "in_use", "ready");
}
constexpr bool is_intact(SliceState state) { return state >= SliceState::kDraining; }

// The condition that a client waits for.
enum class Goal : std::uint8_t { kIntact, kReady };
constexpr auto get_enum_names(Goal /*tag*/) { return make_string_array("intact", "ready"); }
constexpr bool meets_goal(SliceState state, Goal goal) {
  return goal == Goal::kReady ? state == SliceState::kReady : is_intact(state);
}

// Grouped by the state that the reason causes, in descending order of severity.
enum class ReasonCode : std::uint8_t {
  kDeadHost,
  kMissingChips,
  kFailedChip,
  kDuplicateWorker,
  kUnexpectedWorker,
  kShapeMismatch,
  kMissingWorker,
  kSilentHost,
  kUnknownHealth,
  kCordoned,
  kMaintenance,
  kReserved,
  kBusy,
  kUnknownUse,
};
constexpr auto get_enum_names(ReasonCode /*tag*/) {
  return make_string_array("dead_host", "missing_chips", "failed_chip", "duplicate_worker", "unexpected_worker",
                           "shape_mismatch", "missing_worker", "silent_host", "unknown_health", "cordoned",
                           "maintenance", "reserved", "busy", "unknown_use");
}

constexpr SliceState get_caused_state(ReasonCode code) {
  if (code < ReasonCode::kSilentHost) return SliceState::kBroken;
  if (code < ReasonCode::kCordoned) return SliceState::kUncertain;
  return code < ReasonCode::kReserved ? SliceState::kDraining : SliceState::kInUse;
}

struct Reason {
  ReasonCode code = ReasonCode::kDeadHost;
  std::optional<int> worker_id;
  std::string host_id;  // empty when the reason is about a position or the entire slice
  std::string message;
  Time since;

  // Reasons with equal keys describe the same fault, even if their messages differ.
  auto get_key() const { return std::tie(code, worker_id, host_id); }
  // Whether `since` is stored. Every host is silent after a restart, and a reservation stores its grant time.
  bool is_persistent() const { return code != ReasonCode::kSilentHost && code != ReasonCode::kReserved; }
};

// A snapshot of a host.
struct HostView {
  std::shared_ptr<const Report> report;
  HostState state = HostState::kAlive;
  DenseId dense_id = 0;
  Time last_heartbeat_time;
  std::shared_ptr<const HostAssignment> assignment;  // null if the host has no reservation, requester or cordon

  bool is_reserved() const { return assignment && !assignment->reservation.empty(); }
  // The next two functions require `report->slice` to be set.
  const Membership& get_membership() const {
    return report->slice.value();  // NOLINT(bugprone-unchecked-optional-access): a precondition
  }
  std::optional<int> get_position() const {
    return get_membership().shape.is_ranked ? get_membership().worker_id : std::nullopt;
  }
};

struct Verdict {
  std::string id;
  std::string name;  // the alias, if one is configured
  std::string scope;
  SliceShape shape;
  SliceState state = SliceState::kBroken;
  bool has_one_subcluster = true;  // also true if no host has a subcluster
  DenseId dense_id = 0;
  Time since;
  std::vector<HostView> hosts;  // sorted by position; excludes dead hosts that were replaced
  std::vector<Reason> reasons;  // sorted by key, so the most severe is first

  // Returns the message of the first reason and the number of other reasons.
  std::string format_summary() const;
  // Returns the first reason that would cause `caused_state`, or null.
  const Reason* find_first_reason(SliceState caused_state) const;
  // Returns the reservations and requesters that the hosts are assigned to.
  std::set<std::string> get_holders() const;
  bool is_reserved() const;
  bool is_simulated() const { return !hosts.empty() && slicewatch::is_simulated(*hosts.front().report); }
  // Returns true if any host, even a dead one, has announced preemption or imminent maintenance.
  bool has_notice() const;
};
// Verdicts are immutable, so another thread can encode them while the fleet changes.
using SharedVerdict = std::shared_ptr<const Verdict>;

// Computes the verdict for `hosts`, which must be non-empty and report the same slice. A state or reason that
// `previous` also has keeps its `since` time.
Verdict evaluate_slice(std::vector<HostView> hosts, const Verdict* previous, Time now, const Cordon* cordon = nullptr);
// Computes the verdict for a configured slice that has no hosts.
Verdict evaluate_empty_slice(const Membership& expected, const Verdict* previous, Time now,
                             const Cordon* cordon = nullptr);

}  // namespace slicewatch
