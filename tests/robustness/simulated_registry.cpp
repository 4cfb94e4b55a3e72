#include "tests/robustness/simulated_registry.h"

#include "registry/store/records.h"

namespace slicewatch {

using OperationKind = RecordedOperation::Kind;
using OperationResult = RecordedOperation::Result;

void SimulatedRegistry::run_step() {
  if (environment_.now < frozen_until) return;
  // Commits complete before the election runs, because after a freeze the commit thread may be the first to resume.
  while (term_ && term_->in_flight_batch != nullptr && environment_.draw_random(4) != 0) {
    term_->commit_queue.complete_commit(execute_commit());
    term_->in_flight_batch = nullptr;
    poll_commit_queue();
  }
  run_election();
  if (term_ && term_->leadership->has_ended()) term_.reset();
  if (const auto& leadership = candidate_.get_leadership(); !term_ && leadership && !leadership->has_ended())
    start_term(leadership);
  if (term_) {
    process_heartbeats();
    poll_commit_queue();
  }
  heartbeats_.clear();
}

void SimulatedRegistry::restart_process() {
  term_.reset();
  candidate_ = Candidate({}, FakeEtcd::kLeaseTtl);
  delayed_response_.reset();
}

void SimulatedRegistry::resign_leadership() {
  if (term_) term_->leadership->end();
}

// Any request may be lost, lose its response, or have its response delayed until the next step.
void SimulatedRegistry::run_election() {
  const Time now = environment_.now;
  Candidate::NextRequest request =
      delayed_response_ ? candidate_.handle_response(std::move(*delayed_response_), now) : std::nullopt;
  delayed_response_.reset();
  if (!request) request = candidate_.start_round({}, now);
  while (request && now >= partitioned_until) {
    const int outcome = environment_.draw_random(64);
    if (outcome == 0) return;
    EtcdResponse response = environment_.etcd.execute_request(*request, now);
    if (outcome == 1) return;
    if (auto validity = response.control.entries.find(etcd_key::kLeaseValidity);
        environment_.bug == InjectedBug::kLosesValidityPeriod && validity != response.control.entries.end())
      validity->second.value.clear();
    if (outcome < 6) {
      delayed_response_ = std::move(response);
      return;
    }
    request = candidate_.handle_response(std::move(response), now);
  }
}

void SimulatedRegistry::start_term(const SharedLeadership& leadership) {
  WriteBatch records;
  const Store::Visitor read_record = make_record_reader(records, {}, environment_.now);
  for (const auto& [key, value] : encode_changes(environment_.stored_records, {})) {
    if (value) read_record(key, *value);
  }
  if (environment_.bug == InjectedBug::kLosesFenceCounter) records.counters.erase(kFenceCounter);
  // The timeouts are short enough to expire within one schedule.
  const FleetConfig config{
      .liveness = {.grace_period = std::chrono::seconds(8), .forget_after = std::chrono::seconds(4)},
      .metrics_enabled = false,
      .max_history_events = 8};
  term_ = std::make_unique<SimulatedTerm>(leadership, config, std::move(records), environment_.now);
}

void SimulatedRegistry::poll_commit_queue() {
  if (const WriteBatch* batch = term_->commit_queue.poll(environment_.now)) term_->in_flight_batch = batch;
}

// Models the etcd store. Returns the error, if any.
std::optional<std::string> SimulatedRegistry::execute_commit() {
  const int outcome = environment_.draw_random(12);
  if (environment_.now < partitioned_until || outcome == 0) return "the request was lost";
  if (environment_.bug != InjectedBug::kCommitsWithoutFencing &&
      environment_.etcd.get_leader(environment_.now).revision != term_->leadership->get_term()) {
    term_->leadership->end();
    return "not the leader";
  }
  environment_.stored_records.merge_newer_batch(*term_->in_flight_batch);
  if (outcome == 1) return "the response was lost";
  return std::nullopt;
}

void SimulatedRegistry::process_heartbeats() {
  const Time now = environment_.now;
  const bool is_lease_valid = term_->leadership->is_lease_valid(now);
  const bool drops_heartbeats = environment_.bug == InjectedBug::kDropsHeartbeatsWithoutLease && !is_lease_valid;
  if (drops_heartbeats) heartbeats_.clear();
  RegistryState& state = term_->state;
  for (const auto& [host_id, heartbeat] : heartbeats_) {
    const Time arrival_time = environment_.bug == InjectedBug::kIgnoresHeartbeatAge ? now : heartbeat.second;
    if (state.get_fleet().record_heartbeat(host_id, "1", {}, arrival_time) != Fleet::HeartbeatResult::kAccepted &&
        is_lease_valid)
      state.get_fleet().put_report(*heartbeat.first, "1", {}, arrival_time);
  }
  state.set_serving(can_serve() || drops_heartbeats);
  state.advance_time(now);
  state.take_changed_slices();
}

void SimulatedRegistry::serve_operation(std::size_t index, int slice_count, bool can_queue) {
  if (!can_serve()) return;
  const Time now = environment_.now;
  RecordedOperation& operation = environment_.history.operations[index];
  const std::string& id = operation.id;
  Reservations& reservations = term_->state.get_reservations();
  term_->state.reconcile_state(now, true);
  try {
    if (operation.kind == OperationKind::kReserve) {
      const SliceRequirements requirements{{parse_accelerator_type("v4"), std::nullopt, ""}, std::nullopt, slice_count};
      reservations.put_reservation(id, {requirements, operation.ttl, Priority::kMedium, can_queue}, {"ann"}, now);
    }
    if (operation.kind == OperationKind::kRenew && reservations.contains(id))
      reservations.renew_reservation(id, {"ann"}, now);
    if (operation.kind == OperationKind::kRelease) reservations.release_reservation(id, {"ann"});
  } catch (const OperationError&) {
    operation.result = OperationResult::kRejected;
    operation.time.end = now;
    return;
  }
  term_->state.reconcile_state(now, false);
  const bool is_stored = operation.kind != OperationKind::kRelease && reservations.is_committed(id);
  is_stored || environment_.bug == InjectedBug::kRespondsBeforeCommit ? record_response(index)
                                                                      : respond_when_stored(index);
  poll_commit_queue();
}

void SimulatedRegistry::respond_when_stored(std::size_t index) {
  term_->commit_queue.add_waiter([this, index](const std::optional<std::string>& error) {
    if (error) return;
    // The reservation may have changed again during the commit.
    const RecordedOperation& operation = environment_.history.operations[index];
    operation.kind == OperationKind::kRelease || term_->state.get_reservations().is_committed(operation.id)
        ? record_response(index)
        : respond_when_stored(index);
  });
}

void SimulatedRegistry::record_response(std::size_t index) {
  RecordedOperation& operation = environment_.history.operations[index];
  const Reservations& reservations = term_->state.get_reservations();
  const bool is_release = operation.kind == OperationKind::kRelease;
  operation.time.end = environment_.now;
  operation.result =
      is_release || reservations.contains(operation.id) ? OperationResult::kSucceeded : OperationResult::kRejected;
  if (is_release || operation.result == OperationResult::kRejected) return;
  const SharedReservation reservation = reservations.get_view(operation.id).reservation;
  operation.fence = reservation->fence;
  for (const HeldSlice& slice : reservation->slices) {
    for (const HeldHost& host : slice.hosts) operation.host_ids.push_back(host.host_id);
  }
}

void SimulatedRegistry::observe_hosts() {
  if (!can_serve()) return;
  OperationHistory& history = environment_.history;
  HostObservation& ready =
      history.ready_observations.emplace_back(HostObservation{{environment_.now, environment_.now}});
  HostObservation& dead = history.dead_observations.emplace_back(ready);
  for (const SharedVerdict& slice : term_->state.get_fleet().get_slices().list_slices({}, std::nullopt, {}).items) {
    for (const HostView& host : slice->hosts) {
      if (slice->state == SliceState::kReady) ready.host_ids.push_back(host.report->host_id);
      if (host.state == HostState::kDead) dead.host_ids.push_back(host.report->host_id);
    }
  }
}

bool SimulatedRegistry::can_serve() const {
  return term_ && environment_.now >= frozen_until && term_->leadership->can_serve(environment_.now);
}

}  // namespace slicewatch
