#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "model/verdict.h"
#include "util/digest.h"

namespace slicewatch {

// The persistent state of a host. The only heartbeat that modifies it is the first heartbeat of a dead host.
struct HostRecord {
  struct Death {
    Time last_heartbeat_time;
    Time death_time;
    Millis uptime{};  // Fleet::get_uptime at `death_time`; determines when the host is forgotten
  };

  std::shared_ptr<const Report> report;
  std::string revision;
  Digest key_digest{};
  Millis interval{};             // the heartbeat interval last sent to the agent
  bool metrics_enabled = true;   // the metrics setting last sent to the agent
  Time joined_at = Time::min();  // of the first report, or of the latest recovery from kDead; absent in format 1
  std::optional<Death> death;
};

// The fleet's part of a WriteBatch, by id. An empty value is a deletion.
struct FleetRecords {
  std::map<std::string, std::optional<HostRecord>> hosts;
  std::map<std::string, SharedVerdict> slices;
};

using SharedAssignment = std::shared_ptr<const HostAssignment>;

// Identifies a machine across changes of its host id.
struct MachineName {
  MachineName() = default;
  // An address equal to the hostname counts as empty, because reservations substitute the hostname for a missing one.
  MachineName(std::string_view machine_hostname, std::string_view machine_address)
      : hostname(machine_hostname), address(machine_address == machine_hostname ? "" : machine_address) {}

  std::string_view hostname;
  std::string_view address;

  auto operator<=>(const MachineName&) const = default;
};

struct Host {
  HostRecord record;
  std::shared_ptr<const Report> effective_report;  // `record.report` with the slice override applied
  SharedAssignment assignment;
  SharedAssignment merged_assignment;  // `assignment` plus inherited fields; null if there are none
  Liveness::Handle liveness_entry;
  HostView published_view;  // from the latest transition; its report is null for a new host
  DenseId dense_id = 0;
  bool is_dirty = false;
  bool is_committed = false;   // `record` is in the store
  bool has_duplicate = false;  // another host has or had the same MachineName
  // The next heartbeat clears these three flags.
  bool is_presumed_replaced = false;  // alive, but a successor inherited its assignment; does not affect `get_state`
  bool is_forced_silent = false;      // a duplicate joined a different slice
  bool may_reduce_chips = false;      // the agent was instructed to discard its inferred chip count

  HostState get_state() const {
    const HostState state = liveness_entry->get_state();
    return is_forced_silent && state == HostState::kAlive ? HostState::kSilent : state;
  }
  HostView get_view() const {
    return {effective_report, get_state(), dense_id, liveness_entry->last_heartbeat_time,
            merged_assignment ? merged_assignment : assignment};
  }
  MachineName get_machine_name() const { return {effective_report->hostname, effective_report->address}; }
};

}  // namespace slicewatch
