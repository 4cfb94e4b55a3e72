#include "registry/fleet/fleet.h"

#include <algorithm>

#include "model/limits.h"

namespace slicewatch {
namespace {

bool is_dead(const Host& host) { return host.liveness_entry->get_state() == HostState::kDead; }

bool was_preempted(const HostRecord& record) { return record.report->maintenance == Maintenance::kPreempted; }

// An agent that lost its state file infers its chip count from the remaining chips, which would hide missing chips.
void preserve_inferred_chips(const Report& previous_report, Report& report) {
  const auto& previous = previous_report.slice;
  if (!previous || !previous->is_inferred) return;
  if (!report.slice && report.chips.empty()) {
    report.slice = previous;
  } else if (report.slice && report.slice->is_inferred &&
             report.slice->shape.host_count == previous->shape.host_count &&
             report.slice->shape.chips_per_host < previous->shape.chips_per_host) {
    report.slice->shape.chips_per_host = previous->shape.chips_per_host;
    report.slice->shape.pod_type = previous->shape.pod_type;
  } else {
    return;
  }
  add_slice_labels(report);
}

}  // namespace

Fleet::Fleet(const FleetConfig& config, FleetRecords& pending_writes, Time now)
    : config_(config), pending_writes_(pending_writes), liveness_(config.liveness, now) {
  slices_.set_overrides(config.slice_overrides);
}

void Fleet::restore_records(FleetRecords& stored, Millis stored_uptime, Time now) {
  uptime_origin_ = now - stored_uptime;
  const auto add_host = [&](HostRecord& record) {
    const auto [id, host] = insert_host(record.report->host_id);
    const auto& death = record.death;
    host.liveness_entry =
        death ? liveness_.add_dead_host(id, death->last_heartbeat_time, std::min(now, uptime_origin_ + death->uptime),
                                        was_preempted(record))
              : liveness_.add_silent_host(id);
    host.liveness_entry->was_preempted = was_preempted(record);
    host.record = std::move(record);
    host.is_committed = true;
    update_effective_report(host);
  };
  std::multimap<Millis, HostRecord> dead_by_uptime;
  while (!stored.hosts.empty()) {
    // Extracting frees each map node, so the next host can reuse its memory.
    std::optional<HostRecord> record = std::move(stored.hosts.extract(stored.hosts.begin()).mapped());
    if (record && record->death) dead_by_uptime.emplace(record->death->uptime, *record);
    if (record && !record->death) add_host(*record);
  }
  for (auto& [uptime, record] : dead_by_uptime) add_host(record);
  for (const auto& [id, slice] : stored.slices) slices_.restore_verdict(slice);
}

Fleet::PutReportResult Fleet::put_report(Report report, std::string_view revision, const Digest& key, Time now) {
  Host* host = find_host(report.host_id);
  const bool is_rebinding = host != nullptr && !is_equal_constant_time(host->record.key_digest, key);
  if (is_rebinding && !is_dead(*host)) return PutReportResult::kWrongKey;
  if (host == nullptr && std::ssize(hosts_) >= config_.max_hosts) return PutReportResult::kFleetFull;
  if (host != nullptr && !host->may_reduce_chips) preserve_inferred_chips(*host->record.report, report);
  if (is_slice_full(report, host)) return PutReportResult::kSliceFull;

  const bool is_new = host == nullptr;
  if (is_new) {
    const auto [id, new_host] = insert_host(report.host_id);
    host = &new_host;
    host->liveness_entry = liveness_.add_alive_host(id, now);
    host->record.joined_at = now;
  }
  update_liveness(*host, now);
  HostRecord& record = host->record;
  const bool is_same_report = record.report && *record.report == report;
  if (is_same_report && !is_rebinding && record.revision == revision && has_current_settings(record))
    return host->is_committed ? PutReportResult::kAlreadyStored : PutReportResult::kAccepted;
  record = HostRecord(std::make_shared<const Report>(std::move(report)), std::string(revision), key,
                      config_.liveness.interval, config_.metrics_enabled, record.joined_at);
  if (is_rebinding) pending_transitions_.rebound_hosts.push_back({record.report->host_id, record.report->hostname});
  update_effective_report(*host);
  if (is_new && host->has_duplicate) force_duplicates_silent(*host);
  host->liveness_entry->was_preempted = was_preempted(record);
  host->is_committed = false;
  save_host(*host);
  return is_rebinding ? PutReportResult::kRebound : PutReportResult::kAccepted;
}

void Fleet::acknowledge_commit(const FleetRecords& committed) {
  for (const auto& [id, record] : committed.hosts) {
    Host* host = find_host(id);
    if (host != nullptr && record && record->report == host->record.report) host->is_committed = true;
  }
}

Fleet::HeartbeatResult Fleet::record_heartbeat(std::string_view host_id, std::string_view revision, const Digest& key,
                                               Time now) {
  Host* host = find_host(host_id);
  if (host == nullptr) return HeartbeatResult::kUnknownHost;
  if (!is_equal_constant_time(host->record.key_digest, key))
    return is_dead(*host) ? HeartbeatResult::kSendReport : HeartbeatResult::kWrongKey;
  // A different `revision` means that the stored report is stale, so the heartbeat must not keep the host alive.
  if (host->record.revision != revision) return HeartbeatResult::kSendReport;
  update_liveness(*host, now);
  host->may_reduce_chips = false;
  return host->is_committed && has_current_settings(host->record) ? HeartbeatResult::kAccepted
                                                                  : HeartbeatResult::kSendReport;
}

void Fleet::update_liveness(Host& host, Time now) {
  const HostState previous_state = liveness_.record_heartbeat(host.liveness_entry, now);
  const bool was_forced_silent = std::exchange(host.is_forced_silent, false);
  if (std::exchange(host.is_presumed_replaced, false) || was_forced_silent || previous_state != HostState::kAlive)
    mark_host_dirty(host);
  if (previous_state == HostState::kDead) {
    host.record.joined_at = now;
    host.record.death.reset();
    save_host(host);
  }
}

bool Fleet::forget_host(std::string_view host_id) {
  const Host* host = find_host(host_id);
  if (host == nullptr) return false;
  // Bounds the memory used for forgotten hosts that never return.
  if (std::ssize(forgotten_host_ids_) >= config_.max_hosts) forgotten_host_ids_.clear();
  if (const auto& slice = host->record.report->slice; slice && slice->is_inferred) forgotten_host_ids_.emplace(host_id);
  remove_host(host_id);
  return true;
}

bool Fleet::take_forgotten_flag(std::string_view host_id) {
  if (forgotten_host_ids_.erase(std::string(host_id)) == 0) return false;
  if (Host* host = find_host(host_id)) host->may_reduce_chips = true;
  return true;
}

void Fleet::set_config(const FleetConfig& config, Time now) {
  liveness_.set_config(heartbeat_scaler_.scale_timeouts(config.liveness), now);
  if (std::exchange(config_, config).slice_overrides == config.slice_overrides) return;
  slices_.set_overrides(config.slice_overrides);
  for (auto& [id, host] : hosts_) update_effective_report(host);
}

void Fleet::mark_host_dirty(Host& host) {
  silent_or_dead_hosts_.set(host.dense_id, host.get_state() != HostState::kAlive);
  slices_.mark_host_slice_dirty(host);
  if (!std::exchange(host.is_dirty, true)) dirty_hosts_.push_back(&host);
}

void Fleet::update_effective_report(Host& host) {
  auto report = apply_slice_override(host.record.report, config_.slice_overrides);
  const Report* previous = host.effective_report.get();
  if (report.get() == previous) return;
  if (previous) mark_successors_dirty(host);
  slices_.remove_host(host);
  const bool is_renamed =
      previous == nullptr || host.get_machine_name() != MachineName{report->hostname, report->address};
  if (is_renamed && previous) hosts_by_machine_.erase(&host);
  if (!previous || previous->labels != report->labels) {
    if (previous) label_index_.remove_host(host.dense_id, previous->labels);
    label_index_.add_host(host.dense_id, report->labels);
  }
  host.effective_report = std::move(report);
  if (is_renamed) {
    // If several hosts already have the name, all of them have `has_duplicate` set.
    const auto next = hosts_by_machine_.lower_bound(host.get_machine_name());
    if (next != hosts_by_machine_.end() && (*next)->get_machine_name() == host.get_machine_name())
      host.has_duplicate = hosts_by_dense_id_[(*next)->dense_id]->has_duplicate = true;
    hosts_by_machine_.insert(next, &host);
  }
  slices_.add_host(host);
  mark_host_dirty(host);
}

std::pair<std::string_view, Host&> Fleet::insert_host(const std::string& host_id) {
  auto& [id, host] = *hosts_.try_emplace(hosts_.end(), host_id);
  hosts_by_id_.emplace(id, &host);
  host.dense_id = hosts_by_dense_id_.allocate(&host);
  host.assignment = take_absent_assignment(id);
  return {id, host};
}

void Fleet::remove_host(std::string_view host_id) {
  const auto entry = hosts_.find(host_id);
  auto& [id, host] = *entry;
  pending_writes_.hosts[id] = std::nullopt;
  mark_successors_dirty(host);
  if (host.is_dirty) std::erase(dirty_hosts_, &host);
  if (host.published_view.report) pending_transitions_.hosts.push_back({host.published_view, {}});
  slices_.remove_host(host);
  add_absent_host(id, host.assignment, host.get_machine_name());
  label_index_.remove_host(host.dense_id, host.effective_report->labels);
  silent_or_dead_hosts_.set(host.dense_id, false);
  hosts_by_dense_id_.release(host.dense_id);
  hosts_by_machine_.erase(&host);
  liveness_.remove_host(host.liveness_entry);
  hosts_by_id_.erase(id);
  hosts_.erase(entry);
}

std::optional<Liveness::GraceReason> Fleet::apply_timeouts(Time now) {
  const std::size_t live_count = hosts_.size() - liveness_.count_dead();
  if (heartbeat_scaler_.update_multiplier(live_count, config_.liveness, config_.max_heartbeats_per_second, now))
    liveness_.set_config(get_scaled_timeouts(), now);
  const auto timeouts = liveness_.advance_time(now);
  for (const auto id : timeouts.changed_host_ids) {
    Host& host = *hosts_by_id_.at(id);
    mark_host_dirty(host);
    if (is_dead(host)) {
      host.record.death = {host.liveness_entry->last_heartbeat_time, host.liveness_entry->death_time, get_uptime(now)};
      save_host(host);
    }
  }
  for (const auto id : timeouts.expired_host_ids) remove_host(id);
  return timeouts.grace_reason;
}

bool Fleet::postpone_death(std::string_view host_id, Time until) {
  const Host* host = find_host(host_id);
  if (host != nullptr) liveness_.postpone_death(host->liveness_entry, until);
  return host != nullptr && host->liveness_entry->get_state() != HostState::kAlive;
}

Fleet::Transitions Fleet::reconcile_state(Time now) {
  update_inherited_assignments();
  Transitions transitions = std::exchange(pending_transitions_, {});
  transitions.slices = slices_.update_verdicts(now, pending_writes_);
  transitions.hosts.reserve(transitions.hosts.size() + dirty_hosts_.size());
  for (Host* host : std::exchange(dirty_hosts_, {})) {
    host->is_dirty = false;
    transitions.hosts.push_back({std::exchange(host->published_view, host->get_view()), host->get_view()});
  }
  return transitions;
}

std::optional<HostView> Fleet::find_host_view(std::string_view host_id) const {
  const Host* host = find_host(host_id);
  return host == nullptr ? std::nullopt : std::optional(host->get_view());
}

SharedVerdict Fleet::find_slice_by_host(std::string_view host_id) const {
  const Host* host = find_host(host_id);
  return host == nullptr ? nullptr : slices_.find_host_verdict(*host);
}

PartialPage<HostView> Fleet::list_hosts(const Filter& filter, std::optional<HostState> state, std::string_view hostname,
                                        const PageRequest& request, std::string_view slice_id,
                                        PartialPage<HostView> page) const {
  const auto make_item = [&](const Host& host) {
    const Report& report = *host.effective_report;
    const bool is_match = (!state || state == host.get_state()) && (hostname.empty() || hostname == report.hostname);
    return is_match && filter.matches(report) ? std::optional(host.get_view()) : std::nullopt;
  };
  const auto get_weight = [](const HostView& host) { return host.report->chips.size() + host.report->labels.size(); };
  std::map<std::string_view, std::reference_wrapper<const Host>> candidates;
  const auto add_candidate = [&](const Host* host) { candidates.emplace(host->liveness_entry->host_id, *host); };
  if (!slice_id.empty()) {
    std::ranges::for_each(slices_.get_members(slice_id), add_candidate);
  } else if (!hostname.empty()) {
    std::for_each(hosts_by_machine_.lower_bound(hostname), hosts_by_machine_.upper_bound(hostname), add_candidate);
  } else {
    SparseBitset selected = label_index_.select_hosts(filter.selector);
    if (state && state != HostState::kAlive) selected = selected & silent_or_dead_hosts_;
    if (selected.size() > kMaxSortedCandidates)
      return read_page(hosts_, request, make_item, get_weight, std::move(page));
    for (const DenseId dense_id : selected) add_candidate(hosts_by_dense_id_[dense_id]);
  }
  return read_page(candidates, request.copy_without_scan_limit(), make_item, get_weight, std::move(page));
}

// Dead hosts are not counted, because a slice of the maximum size could otherwise never replace a host.
bool Fleet::is_slice_full(const Report& report, const Host* existing_host) const {
  if (!report.slice) return false;
  const auto members = slices_.get_members(make_slice_id(*report.slice));
  const auto is_counted = [&](const Host* member) { return member != existing_host && !is_dead(*member); };
  return std::ssize(members) >= kMaxHostsPerSlice && std::ranges::count_if(members, is_counted) >= kMaxHostsPerSlice;
}

}  // namespace slicewatch
