#include "registry/api/state_updater.h"

#include "os/clock.h"
#include "os/log.h"

namespace slicewatch {

void StateUpdater::advance_state(bool should_reconcile) {
  const Time now = get_monotonic_time();
  state_.set_serving(leadership_.can_serve(now));
  if (const auto grace_reason = should_reconcile ? state_.advance_time(now) : state_.apply_timeouts(now))
    log_warning("{}", describe_grace_period(*grace_reason, state_.get_fleet().get_config().liveness));
  notify_long_polls();
}

// While a fleet reconnects, nearly every slice changes in each tick, and reconciling every time would delay the hosts
// that have yet to reconnect.
void StateUpdater::run_tick(Time now) {
  constexpr Millis kMaxReconcileDelay{500};
  advance_state(now >= next_reconcile_time_);
  if (const Time end_time = get_monotonic_time(); end_time - now > Liveness::kTickInterval)
    next_reconcile_time_ = end_time + std::min(2 * (end_time - now), kMaxReconcileDelay);
}

void StateUpdater::modify_state(const std::function<void(Time)>& modify) {
  const Time now = get_monotonic_time();
  state_.reconcile_state(now, true);
  modify(now);
  state_.reconcile_state(now, false);
  notify_long_polls();
}

void StateUpdater::notify_long_polls() {
  // Long polls read verdicts, which are current only after reconciliation.
  if (!long_polls_.empty() && !state_.try_reconcile_state(get_monotonic_time())) return;
  const auto reservation_ids = state_.get_reservations().take_changed_ids();
  const auto slices = state_.take_changed_slices();
  if (long_polls_.empty()) return;
  for (const std::string& id : reservation_ids) long_polls_.notify_topic(make_reservation_topic(id));
  if (!slices.empty()) long_polls_.notify_topic(kCountsTopic);
  for (const SharedVerdict& slice : slices) {
    const std::string& reported_name = slice->hosts.empty() ? slice->name : slice->hosts.front().get_membership().name;
    for (const std::string_view name : std::set<std::string_view>{slice->id, slice->name, reported_name})
      long_polls_.notify_topic(make_slice_topic(name));
  }
}

}  // namespace slicewatch
