#pragma once

#include "model/capacity.h"
#include "registry/scheduler/host_shapes.h"
#include "registry/scheduler/requests.h"
#include "registry/scheduler/reservations.h"
#include "registry/state/history.h"
#include "registry/state/metric_counters.h"

namespace slicewatch {

// All in-memory state of the registry: fleet, reservations, requests and history. Performs no I/O and reads no clock.
class RegistryState {
 public:
  RegistryState(const FleetConfig& config, WriteBatch stored, WallOffset clock, Time now);

  // Calls `apply_timeouts` and `reconcile_state`. Must be called before each query.
  std::optional<Liveness::GraceReason> advance_time(Time now);
  // Applies liveness timeouts and lease expiry. This or `advance_time` must run every Liveness::kTickInterval.
  std::optional<Liveness::GraceReason> apply_timeouts(Time now);
  // While the registry is not serving, no lease expires and no host dies. Afterwards, every timeout restarts.
  void set_serving(bool is_serving) { is_serving_ = is_serving; }
  // Recomputes verdicts, bundle placements and the queue. A call with `is_urgent` must precede each grant.
  void reconcile_state(Time now, bool is_urgent);
  // Returns false without reconciling if many hosts are dirty. The limit avoids evaluating a large slice once per
  // changed host; the next `advance_time` does the work instead.
  bool try_reconcile_state(Time now);

  // A null `cordon` removes the cordon. The host or slice `id` need not exist.
  void cordon_host(const std::string& id, const SharedCordon& cordon, std::string_view token_name = {});
  void cordon_slice(const std::string& id, const SharedCordon& cordon, std::string_view token_name = {});
  const Cordons& get_host_cordons() const { return host_cordons_; }
  Demand compute_demand() const;

  // Calls `try_reconcile_state` first, so that a change and its events are usually committed together.
  WriteBatch take_pending_writes(Time now);
  // Returns the verdicts that changed since the previous call.
  std::vector<SharedVerdict> take_changed_slices() { return std::exchange(changed_slices_, {}); }
  void acknowledge_commit(const WriteBatch& committed);

  History& get_history() { return history_; }
  const Capacity& get_capacity() const { return capacity_; }
  // Returns null if metrics are disabled.
  RegistryMetrics* get_metrics() { return metrics_.get(); }
  Fleet& get_fleet() { return fleet_; }
  Reservations& get_reservations() { return reservations_; }
  Requests& get_requests() { return requests_; }
  HostShapes& get_host_shapes() { return host_shapes_; }

 private:
  void restore_cordons(const WriteBatch& stored);
  void reconcile_fleet(Time now);
  void dispatch_transitions(const Fleet::Transitions& transitions, Time now);
  void add_cordon_event(const Cordon* before, const Cordon* after, std::string_view token_name, Event event);

  WriteBatch pending_writes_;
  Fleet fleet_;
  History history_;
  Counter arrival_counter_;
  Counter fence_counter_;
  Reservations reservations_;
  Requests requests_;
  HostShapes host_shapes_;
  Capacity capacity_;
  std::unique_ptr<RegistryMetrics> metrics_;
  Cordons host_cordons_;
  std::vector<SharedVerdict> changed_slices_;
  Time last_tick_time_;
  Time uptime_saved_at_;
  bool is_serving_ = true;
  bool was_serving_ = true;  // at the previous `apply_timeouts`
};

}  // namespace slicewatch
