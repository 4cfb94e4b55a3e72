#pragma once

#include "registry/api/long_polls.h"
#include "registry/state/registry_state.h"
#include "registry/store/leadership.h"

namespace slicewatch {

// Long poll topics. A slice's change is published under its id, its name and its alias.
inline constexpr const char* kCountsTopic = "counts";
inline std::string make_slice_topic(std::string_view name) { return fmt::format("slice/{}", name); }
inline std::string make_reservation_topic(std::string_view id) { return fmt::format("reservation/{}", id); }

// Keeps RegistryState up to date with the clock, and notifies long polls of its changes.
class StateUpdater {
 public:
  StateUpdater(RegistryState& state, const Leadership& leadership, LongPolls& long_polls)
      : state_(state), leadership_(leadership), long_polls_(long_polls) {}

  // Applies expired deadlines. With `should_reconcile`, also recomputes verdicts and allocations.
  void advance_state(bool should_reconcile = true);
  // Calls `advance_state`, without reconciling if a recent tick was slow.
  void run_tick(Time now);
  // Serves queued reservations first, then calls `modify` with the current time and reconciles the result.
  void modify_state(const std::function<void(Time)>& modify);
  void notify_long_polls();

 private:
  RegistryState& state_;
  const Leadership& leadership_;
  LongPolls& long_polls_;
  Time next_reconcile_time_;  // applies only to `run_tick`
};

}  // namespace slicewatch
