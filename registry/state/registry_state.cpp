#include "registry/state/registry_state.h"

namespace slicewatch {
namespace {

// The hosts that one reconciliation may examine for bundles. The next tick continues, so heartbeats are not delayed.
constexpr std::int64_t kPlacementBudget = 200'000;
constexpr std::size_t kMaxDirtyHostsToReconcile = 128;
constexpr Millis kLeaseStallThreshold{1000};
constexpr const char* kUptimeCounter = "uptime-ms";

}  // namespace

RegistryState::RegistryState(const FleetConfig& config, WriteBatch stored, WallOffset clock, Time now)
    : fleet_(config, pending_writes_, now),
      history_(fleet_, stored, pending_writes_, clock, now),
      arrival_counter_("arrival", get_counter(stored, "arrival"), pending_writes_.counters),
      fence_counter_(kFenceCounter, get_counter(stored, kFenceCounter), pending_writes_.counters),
      reservations_(fleet_, arrival_counter_, fence_counter_, stored, pending_writes_, now),
      requests_(fleet_, arrival_counter_, reservations_.get_queue(), pending_writes_),
      host_shapes_(fleet_.get_config(), stored, pending_writes_),
      metrics_(config.metrics_enabled ? std::make_unique<RegistryMetrics>() : nullptr),
      host_cordons_(stored.host_cordons),
      last_tick_time_(now),
      uptime_saved_at_(now) {
  restore_cordons(stored);
  fleet_.restore_records(stored, Millis(get_counter(stored, kUptimeCounter)), now);
  const Fleet::Transitions restored = fleet_.reconcile_state(now);
  dispatch_transitions(restored, now);
  requests_.restore_records(stored, now);
  requests_.publish_placements();
  dispatch_transitions(fleet_.reconcile_state(now), now);
  history_.record_startup(restored);
  reservations_.set_event_sink(std::bind_front(&History::add_event, &history_));
  reconcile_state(now, true);
}

void RegistryState::restore_cordons(const WriteBatch& stored) {
  for (auto& [id, cordon] : host_cordons_) {
    // A cordon in format 1 has no address.
    if (const auto host = stored.hosts.find(id); cordon->address.empty() && host != stored.hosts.end()) {
      Cordon migrated = *cordon;
      if (const auto& record = host->second) migrated.address = record->report->address;
      if (!migrated.address.empty()) pending_writes_.host_cordons[id] = cordon = std::make_shared<Cordon>(migrated);
    }
    fleet_.update_assignment(id, [&](HostAssignment& target) { target.cordon = cordon; },
                             {cordon->name, cordon->address});
  }
  for (const auto& [id, cordon] : stored.slice_cordons) fleet_.cordon_slice(id, cordon);
}

std::optional<Liveness::GraceReason> RegistryState::advance_time(Time now) {
  const auto grace_reason = apply_timeouts(now);
  reconcile_state(now, false);
  history_.apply_timeouts();
  return grace_reason;
}

std::optional<Liveness::GraceReason> RegistryState::apply_timeouts(Time now) {
  history_.set_time(now);
  if (!is_serving_ || !was_serving_) fleet_.start_grace_period(now);
  const auto grace_reason = fleet_.apply_timeouts(now);
  if (grace_reason)
    history_.add_event(
        {EventKind::kRegistry, "excused", {}, describe_grace_period(*grace_reason, fleet_.get_config().liveness)});
  // After a stall, renewals may be unread in their sockets, even if the stall is short relative to liveness timeouts.
  const bool has_stalled = now - std::exchange(last_tick_time_, now) > kLeaseStallThreshold;
  if (is_serving_) {
    const bool should_renew_all = grace_reason || !was_serving_ || has_stalled;
    reservations_.expire_leases(now, should_renew_all);
    requests_.expire_leases(now, should_renew_all);
  }
  was_serving_ = is_serving_;
  return grace_reason;
}

bool RegistryState::try_reconcile_state(Time now) {
  if (fleet_.get_slices().get_dirty_host_count() > kMaxDirtyHostsToReconcile) return false;
  reconcile_state(now, false);
  return true;
}

WriteBatch RegistryState::take_pending_writes(Time now) {
  try_reconcile_state(now);
  history_.flush_pending_events();
  // The uptime is added to another commit once a minute, but causes a commit only once an hour.
  if (now - uptime_saved_at_ >= std::chrono::minutes(pending_writes_.empty() ? 60 : 1)) {
    pending_writes_.counters[kUptimeCounter] = fleet_.get_uptime(now).count();
    uptime_saved_at_ = now;
  }
  return std::exchange(pending_writes_, {});
}

void RegistryState::reconcile_state(Time now, bool is_urgent) {
  history_.set_time(now);
  ReservationQueue& queue = reservations_.get_queue();
  std::int64_t budget = kPlacementBudget;
  do {
    reconcile_fleet(now);
    queue.update_plans(now, is_urgent);
    if (queue.take_unblocked_flag()) requests_.retry_blocked_bundles();
    // Bundles are placed first, but not on slices that an earlier reservation awaits, so both follow SchedulingOrder.
    while (budget > 0 && requests_.has_work()) {
      queue.update_plans(now, true);
      requests_.place_bundles(budget);
      reconcile_fleet(now);
      queue.update_plans(now, true);
      if (queue.take_unblocked_flag()) requests_.retry_blocked_bundles();
    }
  } while (reservations_.grant_queued_reservations(now));
}

void RegistryState::reconcile_fleet(Time now) {
  requests_.publish_placements();
  do {
    const Fleet::Transitions transitions = fleet_.reconcile_state(now);
    history_.record_transitions(transitions);
    dispatch_transitions(transitions, now);
    for (const auto& [before, after] : transitions.slices) changed_slices_.push_back(after ? after : before);
  } while (requests_.publish_placements() || fleet_.has_dirty_hosts());
}

void RegistryState::dispatch_transitions(const Fleet::Transitions& transitions, Time now) {
  reservations_.apply_transitions(transitions);
  requests_.set_simulated_excluded(reservations_.has_real_slices());
  if (metrics_) metrics_->apply_transitions(transitions, now);
  // One loop serves all consumers, so that each report is loaded into the CPU cache once.
  for (const auto& transition : transitions.hosts) {
    requests_.apply_transition(transition);
    host_shapes_.apply_transition(transition);
    const auto& [before, after] = transition;
    if (before.report == after.report && before.is_reserved() == after.is_reserved() &&
        (before.state == HostState::kDead) == (after.state == HostState::kDead))
      continue;
    capacity_.add(after);
    capacity_.remove(before);
  }
}

void RegistryState::cordon_host(const std::string& id, const SharedCordon& cordon, std::string_view token_name) {
  Event event{.subject = {id}};
  if (const SharedVerdict slice = fleet_.find_slice_by_host(id)) event.slice = {slice->id, slice->name};
  add_cordon_event(find_cordon_by_id(host_cordons_, id), cordon.get(), token_name, event);
  host_cordons_.erase(id);
  if (cordon) host_cordons_.emplace(id, cordon);
  fleet_.update_assignment(id, [&](HostAssignment& assignment) { assignment.cordon = cordon; });
  pending_writes_.host_cordons[id] = cordon;
}

void RegistryState::cordon_slice(const std::string& id, const SharedCordon& cordon, std::string_view token_name) {
  add_cordon_event(find_cordon_by_id(fleet_.get_slices().get_cordons(), id), cordon.get(), token_name, {.slice = {id}});
  fleet_.cordon_slice(id, cordon);
  pending_writes_.slice_cordons[id] = cordon;
}

void RegistryState::add_cordon_event(const Cordon* before, const Cordon* after, std::string_view token_name,
                                     Event event) {
  const Cordon* cordon = after == nullptr ? before : after;
  if (cordon == nullptr) return;
  event.kind = EventKind::kCordon;
  event.action = after == nullptr ? "lifted" : "set";
  (event.subject.id.empty() ? event.slice : event.subject).name = cordon->name;
  event.message = fmt::format("by {}", token_name);
  if (after != nullptr && !after->reason.empty()) event.message += ": " + after->reason;
  history_.add_event(std::move(event));
}

Demand RegistryState::compute_demand() const {
  Demand demand;
  reservations_.add_demand(demand);
  requests_.add_demand(demand);
  host_shapes_.add_supply(demand);
  return demand;
}

void RegistryState::acknowledge_commit(const WriteBatch& committed) {
  fleet_.acknowledge_commit(committed);
  reservations_.acknowledge_commit(committed);
  history_.acknowledge_commit(committed);
}

}  // namespace slicewatch
