#pragma once

#include <map>
#include <optional>
#include <set>

#include "registry/state/registry_state.h"
#include "registry/store/records.h"

namespace slicewatch {

// A RegistryState on virtual time, with an in-memory store that uses the real record format.
class VirtualFleet : Store {
 public:
  VirtualFleet() { restart_registry(); }

  Fleet* operator->() { return &state_->get_fleet(); }
  // Returns the state after reconciling it, as the registry does before and after each request.
  RegistryState& get_state() {
    state_->advance_time(now_);
    state_->reconcile_state(now_, true);
    return *state_;
  }
  Time get_time() const { return now_; }
  // Counts only host and slice records: the other records persist after their hosts are forgotten.
  std::size_t count_stored_records() const {
    return std::ranges::count_if(records_, [](const auto& record) {
      return record.first.starts_with("host/") || record.first.starts_with("slice/");
    });
  }

  // An accepted host sends heartbeats until it is removed from `heartbeating_hosts`.
  Fleet::PutReportResult put_report(const Report& report, std::string_view key = "key") {
    const Fleet::PutReportResult result = state_->get_fleet().put_report(report, "1", compute_sha256(key), now_);
    if (result <= Fleet::PutReportResult::kAlreadyStored) heartbeating_hosts.insert(report.host_id);
    return result;
  }

  Fleet::HeartbeatResult send_heartbeat(std::string_view host_id, std::string_view key = "key",
                                        std::string_view revision = "1") {
    return state_->get_fleet().record_heartbeat(host_id, revision, compute_sha256(key), now_);
  }

  // Advances time by `gap` and runs one tick. A long `gap` simulates a registry stall.
  void run_tick(Millis gap = Liveness::kTickInterval) {
    now_ += gap;
    for (const std::string& host_id : heartbeating_hosts) send_heartbeat(host_id);
    state_->advance_time(now_);
    const WriteBatch batch = state_->take_pending_writes(now_);
    state_->take_changed_slices();
    commit(encode_changes(batch, wall_offset));
    state_->acknowledge_commit(batch);
  }

  void advance_time(Millis duration, Millis step = Millis(250)) {
    for (const Time end = now_ + duration; now_ < end;) run_tick(std::min(step, end - now_));
  }

  void restart_registry() {
    heartbeating_hosts.clear();
    state_.emplace(config, load_records(*this, wall_offset, now_), wall_offset, now_);
  }

  SharedVerdict find_slice(std::string_view name) {
    state_->advance_time(now_);
    const auto matches = state_->get_fleet().get_slices().find_slices(name);
    return matches.size() == 1 ? matches.front() : nullptr;
  }

  std::string_view get_host_state(std::string_view host_id) {
    const auto host = state_->get_fleet().find_host_view(host_id);
    return host ? to_string(host->state) : "forgotten";
  }

  FleetConfig config;  // takes effect at the next restart
  WallOffset wall_offset{Millis(1'798'884'000'000)};
  std::set<std::string> heartbeating_hosts;
  std::size_t write_count = 0;  // excludes event and counter records

 private:
  void load(const Visitor& visit) override {
    for (const auto& [key, value] : records_) visit(key, value);
  }

  void commit(const std::vector<Write>& batch) override {
    for (const auto& [key, value] : batch) {
      records_.erase(key);
      if (value) records_.emplace(key, *value);
    }
    write_count += std::ranges::count_if(batch, [](const Write& write) {
      return !write.key.starts_with("events/") && !write.key.starts_with("counter/");
    });
  }

  Time now_{std::chrono::hours(1)};
  std::map<std::string, std::string> records_;
  std::optional<RegistryState> state_;
};

}  // namespace slicewatch
