#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/demand.h"
#include "model/event.h"
#include "registry/fleet/heartbeat_scaler.h"
#include "registry/fleet/slice_table.h"

namespace slicewatch {

struct FleetConfig {
  LivenessConfig liveness;
  int max_hosts = 250'000;
  int max_heartbeats_per_second = 40'000;
  int max_reservations_per_token = 50'000;
  int max_requests_per_token = 2500;
  SliceOverrides slice_overrides;
  std::map<std::string, HostShape> host_shapes;  // by name
  bool metrics_enabled = true;
  Millis max_history_age = std::chrono::days(30);
  int max_history_events = 100'000;
};

// The hosts and their slices. Performs no I/O and reads no clock: changes are recorded in `pending_writes`.
class Fleet {
 public:
  enum class PutReportResult : std::uint8_t { kAccepted, kRebound, kAlreadyStored, kWrongKey, kFleetFull, kSliceFull };
  enum class HeartbeatResult : std::uint8_t { kAccepted, kUnknownHost, kSendReport, kWrongKey };

  struct Transitions {
    std::vector<Transition<HostView>> hosts;
    std::vector<Transition<SharedVerdict>> slices;
    std::vector<EntityRef> rebound_hosts;  // dead hosts that returned with a different key
  };

  Fleet(const FleetConfig& config, FleetRecords& pending_writes, Time now);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;
  ~Fleet() = default;

  // Moves the hosts out of `stored`. Must precede `put_report`. Each host is kSilent or kDead until its heartbeat.
  void restore_records(FleetRecords& stored, Millis stored_uptime, Time now);

  // An inferred chip count never decreases until the host is forgotten.
  PutReportResult put_report(Report report, std::string_view revision, const Digest& key, Time now);
  HeartbeatResult record_heartbeat(std::string_view host_id, std::string_view revision, const Digest& key, Time now);
  bool forget_host(std::string_view host_id);
  // Returns true once after `forget_host` removed a host with inferred chips; not after expiry or loss of the store.
  bool take_forgotten_flag(std::string_view host_id);
  void set_config(const FleetConfig& config, Time now);

  // If the host `host_id` does not exist, hosts named `machine` inherit the assignment.
  void update_assignment(const std::string& host_id, const std::function<void(HostAssignment&)>& modify,
                         MachineName machine = {});
  // Hosts that join the slice `id`, or recreate it under the same name, inherit the reservation in `assignment`.
  void set_slice_assignment(const std::string& id, const HostAssignment& assignment, bool is_assigned);
  // Returns the direct or inherited assignment, or null.
  SharedAssignment find_assignment(std::string_view host_id) const;
  // Returns the hosts that could inherit from a host named `machine` in the slice `slice_id`.
  std::vector<const Host*> list_possible_successors(MachineName machine, std::string_view slice_id) const;
  // Pass a null `predecessor` for a forgotten host.
  bool is_replaced_by(const Host* predecessor, const Host& successor, Time assigned_at);
  // A null `cordon` removes the slice's cordon.
  void cordon_slice(const std::string& id, SharedCordon cordon);

  // Applies liveness timeouts. Must be called every Liveness::kTickInterval and before each query.
  std::optional<Liveness::GraceReason> apply_timeouts(Time now);
  void start_grace_period(Time now) { liveness_.start_grace_period(now); }
  // Prevents a silent host from becoming dead before `until`. Returns false if the host is alive or unknown.
  bool postpone_death(std::string_view host_id, Time until);
  std::size_t count_alive() const { return liveness_.count_alive(); }
  bool has_dirty_hosts() const { return !dirty_hosts_.empty(); }
  // Recomputes the verdicts of dirty slices and returns the transitions since the previous call.
  Transitions reconcile_state(Time now);
  // Returns the total time for which the fleet has had a leader. Events and dead hosts expire by uptime, because by
  // wall time a start with a wrong clock is indistinguishable from a long outage.
  Millis get_uptime(Time now) const { return now - uptime_origin_; }
  // A host's heartbeats return kSendReport until its record has been in `committed`.
  void acknowledge_commit(const FleetRecords& committed);

  std::optional<HostView> find_host_view(std::string_view host_id) const;
  // An empty `hostname` or `slice_id` matches every host.
  PartialPage<HostView> list_hosts(const Filter& filter, std::optional<HostState> state, std::string_view hostname,
                                   const PageRequest& request, std::string_view slice_id = {},
                                   PartialPage<HostView> page = {}) const;
  // Returns a pointer to const if the fleet is const, and null if the host is unknown.
  template <typename Self>
  std::conditional_t<std::is_const_v<Self>, const Host*, Host*> find_host(this Self& self, std::string_view host_id) {
    const auto entry = self.hosts_by_id_.find(host_id);
    return entry == self.hosts_by_id_.end() ? nullptr : entry->second;
  }
  // Returns null if the host is unknown or its slice has no verdict.
  SharedVerdict find_slice_by_host(std::string_view host_id) const;
  const Host& get_host(DenseId dense_id) const { return *hosts_by_dense_id_[dense_id]; }
  const LabelIndex& get_label_index() const { return label_index_; }
  std::size_t size() const { return hosts_.size(); }
  SliceTable& get_slices() { return slices_; }
  const FleetConfig& get_config() const { return config_; }
  // Returns the configured timeouts, scaled for the fleet's size.
  LivenessConfig get_scaled_timeouts() const { return heartbeat_scaler_.scale_timeouts(config_.liveness); }
  // Returns nullopt if the configured heartbeat interval applies unscaled.
  std::optional<Millis> get_scaled_interval() const {
    return heartbeat_scaler_.scale_interval(config_.liveness.interval);
  }

 private:
  struct ByMachineName {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
    bool operator()(const Host* a, const Host* b) const {
      return std::pair(a->get_machine_name(), a) < std::pair(b->get_machine_name(), b);
    }
    bool operator()(const Host* a, MachineName b) const { return a->get_machine_name() < b; }
    bool operator()(MachineName a, const Host* b) const { return a < b->get_machine_name(); }
    bool operator()(const Host* a, std::string_view b) const { return a->effective_report->hostname < b; }
    bool operator()(std::string_view a, const Host* b) const { return a < b->effective_report->hostname; }
  };
  // The assignment of a host id that is not in `hosts_`.
  struct AbsentHost {
    SharedAssignment assignment;
    std::string hostname;
    std::string address;

    MachineName get_machine_name() const { return {hostname, address}; }
  };

  // Defined in fleet_assignments.cpp.
  void add_absent_host(const std::string& host_id, SharedAssignment assignment, MachineName machine);
  SharedAssignment take_absent_assignment(std::string_view host_id);
  std::vector<const Host*> list_hosts_by_machine(MachineName machine) const;
  void mark_hosts_dirty(std::span<const Host* const> hosts);
  void mark_same_name_slices_dirty(std::string_view id);
  void mark_successors_dirty(const Host& host);
  void update_inherited_assignments();
  void force_duplicates_silent(const Host& new_host);
  void inherit_from_duplicates(const Host& successor, HostAssignment& assignment);
  void inherit_from_slices(const Host& successor, HostAssignment& assignment);

  std::pair<std::string_view, Host&> insert_host(const std::string& host_id);
  void remove_host(std::string_view host_id);
  bool is_slice_full(const Report& report, const Host* existing_host) const;
  void update_liveness(Host& host, Time now);
  bool has_current_settings(const HostRecord& record) const {
    return record.interval == config_.liveness.interval && record.metrics_enabled == config_.metrics_enabled;
  }
  void mark_host_dirty(Host& host);
  void update_effective_report(Host& host);
  void save_host(const Host& host) { pending_writes_.hosts[host.record.report->host_id] = host.record; }

  FleetConfig config_;
  FleetRecords& pending_writes_;
  std::map<std::string, Host, std::less<>> hosts_;                  // ordered for paging
  boost::unordered_flat_map<std::string_view, Host*> hosts_by_id_;  // constant-time lookup for heartbeats
  std::set<const Host*, ByMachineName> hosts_by_machine_;
  HeartbeatScaler heartbeat_scaler_;
  Liveness liveness_;
  IdAllocator<Host*> hosts_by_dense_id_;
  LabelIndex label_index_;
  SparseBitset silent_or_dead_hosts_;
  SliceTable slices_{label_index_};
  std::map<std::string, AbsentHost, std::less<>> absent_hosts_;
  std::set<std::pair<MachineName, const AbsentHost*>> absent_by_machine_;
  std::multimap<std::string, HostAssignment, std::less<>> slice_assignments_;  // by slice id
  Time uptime_origin_;
  SharedAssignment last_assignment_;  // lets the hosts of a slice share one allocation
  std::vector<Host*> dirty_hosts_;
  Transitions pending_transitions_;  // removed and rebound hosts; `reconcile_state` adds the other transitions
  std::set<std::string, std::less<>> forgotten_host_ids_;
};

}  // namespace slicewatch
