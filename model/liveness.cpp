#include "model/liveness.h"

namespace slicewatch {
namespace {

// In a smaller fleet, a real failure of most hosts is more likely than a fault in the registry or its network.
constexpr std::size_t kMinHostsForMassSilence = 100;

}  // namespace

HostState Liveness::Entry::get_state() const {
  if (queue == kAlive || queue == kDelayed) return HostState::kAlive;
  return queue < kDead ? HostState::kSilent : HostState::kDead;
}

Liveness::Liveness(const LivenessConfig& config, Time now)
    : config_(config), last_advance_time_(now), grace_start_time_(now) {}

Liveness::Handle Liveness::add_alive_host(std::string_view host_id, Time arrival_time) {
  const auto host = add_silent_host(host_id);
  record_heartbeat(host, arrival_time);
  return host;
}

Liveness::Handle Liveness::add_silent_host(std::string_view host_id) {
  return append_entry({.host_id = host_id, .last_heartbeat_time = grace_start_time_, .queue = kInGrace});
}

Liveness::Handle Liveness::add_dead_host(std::string_view host_id, Time last_heartbeat_time, Time death_time,
                                         bool was_preempted) {
  return append_entry(
      {host_id, last_heartbeat_time, death_time, was_preempted, was_preempted ? kDeadPreempted : kDead});
}

void Liveness::remove_host(Handle host) { get_containing_list(host).erase(host); }

HostState Liveness::record_heartbeat(Handle host, Time arrival_time) {
  const HostState previous_state = host->get_state();
  if (previous_state == HostState::kAlive && arrival_time < host->last_heartbeat_time) return previous_state;
  if (queues_[kAlive].empty() || queues_[kAlive].back().last_heartbeat_time <= arrival_time) {
    move_to_queue(host, kAlive);
    host->last_heartbeat_time = arrival_time;
    return previous_state;
  }
  const Time tick_time = arrival_time - (arrival_time.time_since_epoch() % kTickInterval);
  std::list<Entry>& bucket = delayed_hosts_[tick_time];
  bucket.splice(bucket.end(), get_containing_list(host), host);
  host->last_heartbeat_time = tick_time;
  host->queue = kDelayed;
  return previous_state;
}

Liveness::AdvanceResult Liveness::advance_time(Time now) {
  AdvanceResult result;
  const Millis stall_threshold = std::max(config_.silent_after - config_.interval, 4 * kTickInterval);
  if (now - std::exchange(last_advance_time_, now) > stall_threshold) {
    start_grace_period(now);
    result.grace_reason = GraceReason::kStall;
  }

  const auto mark_overdue_silent = [&](std::list<Entry>& alive_hosts) {
    while (!alive_hosts.empty() && now - alive_hosts.front().last_heartbeat_time >= config_.silent_after) {
      result.changed_host_ids.push_back(alive_hosts.front().host_id);
      move_to_queue(alive_hosts.begin(),
                    alive_hosts.front().last_heartbeat_time < grace_start_time_ ? kInGrace : kSilent);
    }
  };
  const auto overdue_end = delayed_hosts_.upper_bound(now - config_.silent_after);
  for (auto& [tick_time, bucket] : std::ranges::subrange(delayed_hosts_.begin(), overdue_end))
    mark_overdue_silent(bucket);
  delayed_hosts_.erase(delayed_hosts_.begin(), overdue_end);
  mark_overdue_silent(queues_[kAlive]);
  if (is_majority_silent()) {
    start_grace_period(now);
    result.grace_reason = GraceReason::kMassSilence;
  }

  auto& silent_queue = queues_[kSilent];
  while (!silent_queue.empty() && now - silent_queue.front().last_heartbeat_time >= config_.dead_after)
    mark_dead(silent_queue.begin(), now, result);
  const bool grace_has_ended = now - grace_start_time_ >= std::max(config_.grace_period, config_.dead_after);
  while (grace_has_ended && !queues_[kInGrace].empty()) mark_dead(queues_[kInGrace].begin(), now, result);
  for (auto next = queues_[kPostponed].begin(); next != queues_[kPostponed].end();) {
    const auto host = next++;
    if (now >= host->death_time && now - host->last_heartbeat_time >= config_.dead_after &&
        (grace_has_ended || host->last_heartbeat_time >= grace_start_time_))
      mark_dead(host, now, result);
  }

  for (const auto& [queue, retention_time] :
       {std::pair{kDead, config_.forget_after}, std::pair{kDeadPreempted, config_.forget_preempted_after}}) {
    for (const Entry& host : queues_.at(queue)) {
      if (now - host.death_time < retention_time) break;
      result.expired_host_ids.push_back(host.host_id);
    }
  }
  return result;
}

void Liveness::mark_dead(Handle host, Time now, AdvanceResult& result) {
  result.changed_host_ids.push_back(host->host_id);
  host->death_time = now;
  move_to_queue(host, host->was_preempted ? kDeadPreempted : kDead);
}

void Liveness::postpone_death(Handle host, Time until) {
  if (host->get_state() != HostState::kSilent) return;
  if (host->queue != kPostponed)
    host->death_time = host->queue == kInGrace ? grace_start_time_ + config_.grace_period : until;
  host->death_time = std::max(host->death_time, until);
  move_to_queue(host, kPostponed);
}

std::size_t Liveness::count_alive() const {
  std::size_t count = queues_[kAlive].size();
  for (const auto& [tick_time, bucket] : delayed_hosts_) count += bucket.size();
  return count;
}

void Liveness::set_config(const LivenessConfig& config, Time now) {
  if (std::exchange(config_, config).interval != config.interval) start_grace_period(now);
}

Liveness::Handle Liveness::append_entry(const Entry& entry) {
  return queues_.at(entry.queue).insert(queues_.at(entry.queue).end(), entry);
}

std::list<Liveness::Entry>& Liveness::get_containing_list(Handle host) {
  return host->queue == kDelayed ? delayed_hosts_.at(host->last_heartbeat_time) : queues_.at(host->queue);
}

void Liveness::move_to_queue(Handle host, Queue queue) {
  queues_.at(queue).splice(queues_.at(queue).end(), get_containing_list(host), host);
  host->queue = queue;
}

void Liveness::start_grace_period(Time now) {
  grace_start_time_ = now;
  while (!queues_[kSilent].empty()) move_to_queue(queues_[kSilent].begin(), kInGrace);
}

bool Liveness::is_majority_silent() const {
  const std::size_t silent_count = queues_[kSilent].size();
  if (2 * silent_count <= kMinHostsForMassSilence) return false;
  const std::size_t host_count = silent_count + count_alive();
  return host_count >= kMinHostsForMassSilence && 2 * silent_count > host_count;
}

std::string describe_grace_period(Liveness::GraceReason reason, const LivenessConfig& config) {
  return fmt::format(
      "{}: hosts without a heartbeat since then get a grace period of {} before they are marked dead",
      reason == Liveness::GraceReason::kStall ? "the registry stalled" : "most of the fleet became silent",
      format_age(config.grace_period));
}

}  // namespace slicewatch
