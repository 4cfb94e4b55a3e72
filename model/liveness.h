#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "util/enum_names.h"
#include "util/time.h"

namespace slicewatch {

enum class HostState : std::uint8_t { kAlive, kSilent, kDead };
constexpr auto get_enum_names(HostState /*tag*/) { return make_string_array("alive", "silent", "dead"); }

inline constexpr Millis kDefaultInterval{500};
inline constexpr Millis kMinInterval{50};
inline constexpr Millis kMaxInterval = std::chrono::minutes(10);

struct LivenessConfig {
  Millis interval = kDefaultInterval;
  Millis silent_after{1500};
  Millis dead_after = std::chrono::seconds(5);
  Millis grace_period = std::chrono::seconds(60);  // replaces `dead_after` if the registry may have caused the silence
  Millis forget_after = std::chrono::hours(24);
  Millis forget_preempted_after = std::chrono::hours(1);
};

// Tracks which hosts are alive, silent or dead. Hosts are in queues ordered by deadline, so a heartbeat costs one
// splice and `advance_time` visits only the hosts whose deadline has passed.
class Liveness {
  enum Queue : std::uint8_t { kAlive, kSilent, kInGrace, kPostponed, kDead, kDeadPreempted, kQueueCount, kDelayed };

 public:
  struct Entry {
    std::string_view host_id;  // owned by the caller
    Time last_heartbeat_time;
    Time death_time;             // in kPostponed, the earliest time at which the host may be marked dead
    bool was_preempted = false;  // set by the caller while the host is not dead
    Queue queue = kAlive;

    HostState get_state() const;
  };
  using Handle = std::list<Entry>::iterator;

  enum class GraceReason : std::uint8_t { kStall, kMassSilence };

  struct AdvanceResult {
    std::vector<std::string_view> changed_host_ids;  // hosts that became silent or dead
    std::vector<std::string_view> expired_host_ids;  // hosts past their retention time, which the caller must remove
    std::optional<GraceReason> grace_reason;
  };

  // The period at which to call `advance_time`. A much longer gap is treated as a registry stall.
  static constexpr Millis kTickInterval{50};

  Liveness(const LivenessConfig& config, Time now);

  Handle add_alive_host(std::string_view host_id, Time arrival_time);
  // Adds a host loaded from the store. The host is silent until its next heartbeat.
  Handle add_silent_host(std::string_view host_id);
  // Adds a dead host loaded from the store. Calls must be in ascending order of `death_time`.
  Handle add_dead_host(std::string_view host_id, Time last_heartbeat_time, Time death_time, bool was_preempted);
  void remove_host(Handle host);

  // Returns the host's previous state. `arrival_time` is earlier than the current time if the heartbeat was queued.
  HostState record_heartbeat(Handle host, Time arrival_time);
  // Hosts with no heartbeat after `now` get `grace_period` instead of `dead_after`.
  void start_grace_period(Time now);
  // Keeps a silent host from being marked dead before `until`. Has no effect on other hosts.
  void postpone_death(Handle host, Time until);
  AdvanceResult advance_time(Time now);
  std::size_t count_alive() const;
  std::size_t count_dead() const { return queues_[kDead].size() + queues_[kDeadPreempted].size(); }
  // A change of interval starts a grace period, because agents use the old interval until their next request.
  void set_config(const LivenessConfig& config, Time now);

 private:
  Handle append_entry(const Entry& entry);
  std::list<Entry>& get_containing_list(Handle host);
  void move_to_queue(Handle host, Queue queue);
  void mark_dead(Handle host, Time now, AdvanceResult& result);
  bool is_majority_silent() const;

  LivenessConfig config_;
  std::array<std::list<Entry>, kQueueCount> queues_;
  // The kDelayed hosts: alive, but out of order for the kAlive queue. Keyed by heartbeat time, rounded down to a tick.
  std::map<Time, std::list<Entry>> delayed_hosts_;
  Time last_advance_time_;
  Time grace_start_time_;
};

std::string describe_grace_period(Liveness::GraceReason reason, const LivenessConfig& config);

}  // namespace slicewatch
