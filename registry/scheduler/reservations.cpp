// The lifecycle of a reservation: creation, grant, renewal, expiry and release.

#include "registry/scheduler/reservations.h"

#include <limits>
#include <ranges>

namespace slicewatch {

Reservations::Reservations(Fleet& fleet, Counter& arrival_counter, Counter& fence_counter,
                           const SchedulerRecords& stored, SchedulerRecords& pending_writes, Time now)
    : fleet_(fleet),
      arrival_counter_(arrival_counter),
      fence_counter_(fence_counter),
      pending_writes_(pending_writes),
      inventory_(fleet.get_slices()),
      queue_(inventory_) {
  for (const auto& [id, reservation] : stored.reservations) {
    // The hosts are not restored yet. `apply_transitions` updates the conditions of slices that still have a host.
    const Entry& entry = entries_[id] = make_entry(reservation);
    update_quotas(*reservation, 1);
    leases_.renew_lease(id, reservation->spec.ttl, now);
    reservation->slices.empty() ? queue_.add_reservation(reservation) : set_hosts_assigned(entry, true);
  }
}

bool Reservations::put_reservation(const std::string& id, const ReservationSpec& spec, const Caller& caller, Time now) {
  if (const auto entry = entries_.find(id); entry != entries_.end()) {
    const Reservation& existing = *entry->second.reservation;
    // Admins are not exempt: the call must never succeed for two different tokens.
    if (existing.owner != caller.name)
      throw OperationError(OperationError::kConflict, "the reservation {} belongs to {}: choose another id", id,
                           existing.owner);
    if (existing.spec != spec)
      throw OperationError(OperationError::kConflict,
                           "the reservation {} exists with different parameters: release it, or choose another id", id);
    return false;
  }
  const SliceRequirements& requirements = spec.requirements;
  fleet_.get_slices().validate_filter_type(requirements.filter);
  check_quotas(requirements, caller.name);
  inventory_.validate_requirements(requirements);

  const auto find_blocker = queue_.make_blocker_lookup({spec.priority, std::numeric_limits<std::int64_t>::max()});
  const SliceList slices = inventory_.make_plan(requirements, find_blocker, false).granted;
  if (slices.empty() && !spec.should_queue)
    throw OperationError(OperationError::kShortage, "{}", inventory_.explain_shortage(requirements, find_blocker));
  if (slices.empty()) {
    queue_quota_.check_increase(caller.name, 1, kMaxQueuedPerToken);
    queued_slice_quota_.check_increase(caller.name, requirements.slice_count, kMaxQueuedSlicesPerToken);
  }
  Reservation reservation{id, caller.name, spec, arrival_counter_.increment_value(), now};
  slices.empty() ? save_reservation(std::move(reservation), now) : grant_slices(std::move(reservation), slices, now);
  return true;
}

void Reservations::check_quotas(const SliceRequirements& requirements, const std::string& owner) const {
  reservation_quota_.check_increase(owner, 1, fleet_.get_config().max_reservations_per_token);
  const WorkerSelection selection(requirements);
  check_selector_values("the selector has", selection.common_selector.count_values());
  check_selector_values("the worker selectors differ in", selection.count_values());
  const auto byte_count = static_cast<std::int64_t>(requirements.estimate_bytes());
  selector_quota_.check_increase(owner, byte_count, kMaxSelectorBytesPerToken);
}

void Reservations::reclaim_reservation(const std::string& id, const Caller& caller, Time now,
                                       std::optional<std::int64_t> last_fence) {
  const SharedReservation expired = expired_.find_reservation(id);
  if (!expired) {
    // Succeeds for a retry after a lost response, and throws if `id` does not exist.
    renew_reservation(id, caller, now);
    return;
  }
  caller.check_can_modify("reservation", id, expired->owner);
  if (last_fence && last_fence != expired->fence)
    throw OperationError(OperationError::kConflict,
                         "the reservation {} expired with the fence {}, not {}: it was swapped", id, expired->fence,
                         *last_fence);
  check_hosts_unassigned(*expired);
  check_quotas(expired->spec.requirements, expired->owner);
  grant_slices(*expired, {}, now);
}

void Reservations::renew_reservation(const std::string& id, const Caller& caller, Time now) {
  const Reservation& reservation = *get_entry(id).reservation;
  caller.check_can_modify("reservation", id, reservation.owner);
  leases_.renew_lease(id, reservation.spec.ttl, now);
}

void Reservations::release_reservation(const std::string& id, const Caller& caller) {
  const SharedReservation expired = expired_.find_reservation(id);
  if (expired && caller.can_modify(expired->owner)) expired_.remove_reservation(id);
  if (!contains(id)) return;
  caller.check_can_modify("reservation", id, get_entry(id).reservation->owner);
  remove_reservation(id, "released", "by " + caller.name);
}

void Reservations::expire_leases(Time now, bool should_renew_all) {
  if (should_renew_all) leases_.renew_all(now);
  while (const auto id = leases_.find_first_expired(now)) {
    const SharedReservation reservation = get_entry(*id).reservation;
    remove_reservation(*id, "lapsed", "the lease was not renewed within " + format_age(reservation->spec.ttl));
    if (!reservation->slices.empty()) expired_.add_reservation(reservation);
  }
}

bool Reservations::grant_queued_reservations(Time now) {
  const auto grants = queue_.take_grants();
  for (const auto& [reservation, slices] : grants) grant_slices(*reservation, slices, now);
  return !grants.empty();
}

void Reservations::grant_slices(Reservation reservation, const SliceList& slices, Time now) {
  for (const SharedVerdict& slice : slices) reservation.slices.push_back(make_held_slice(*slice));
  reservation.fence = fence_counter_.increment_value();
  reservation.granted_at = now;
  save_reservation(std::move(reservation), now);
}

void Reservations::update_quotas(const Reservation& reservation, int sign) {
  reservation_quota_.add_usage(reservation.owner, sign);
  selector_quota_.add_usage(reservation.owner,
                            sign * static_cast<std::int64_t>(reservation.spec.requirements.estimate_bytes()));
  if (!reservation.slices.empty()) return;
  queue_quota_.add_usage(reservation.owner, sign);
  queued_slice_quota_.add_usage(reservation.owner, std::int64_t{sign} * reservation.spec.requirements.slice_count);
}

void Reservations::save_reservation(Reservation reservation, Time now) {
  const auto saved = std::make_shared<const Reservation>(std::move(reservation));
  Entry& entry = entries_[saved->id];
  expired_.remove_reservation(saved->id);
  if (entry.reservation) set_hosts_assigned(entry, false);
  if (entry.reservation) update_quotas(*entry.reservation, -1);
  update_quotas(*saved, 1);
  const bool is_swap = !std::exchange(entry, make_entry(saved)).conditions.empty();
  emit_event(saved->id, is_swap ? "swapped" : to_string(entry.get_state()), describe_entry(entry));
  saved->slices.empty() ? queue_.add_reservation(saved) : set_hosts_assigned(entry, true);
  leases_.renew_lease(saved->id, saved->spec.ttl, now);
  add_pending_write(saved->id, saved);
}

void Reservations::remove_reservation(const std::string& id, std::string_view action, std::string message) {
  emit_event(id, action, std::move(message));
  const Entry& entry = get_entry(id);
  update_quotas(*entry.reservation, -1);
  queue_.remove_reservation(entry.reservation->get_scheduling_order());
  set_hosts_assigned(entry, false);
  leases_.remove_lease(id);
  add_pending_write(id, nullptr);
  entries_.erase(id);
}

void Reservations::add_pending_write(const std::string& id, SharedReservation reservation) {
  pending_writes_.reservations[id] = std::move(reservation);
  changed_ids_.insert(id);
  uncommitted_ids_.insert(id);
}

void Reservations::acknowledge_commit(const SchedulerRecords& committed) {
  for (const auto& [id, reservation] : committed.reservations) {
    const auto entry = entries_.find(id);
    if (reservation == (entry == entries_.end() ? nullptr : entry->second.reservation)) uncommitted_ids_.erase(id);
  }
}

void Reservations::emit_event(const std::string& id, std::string_view action, std::string message,
                              const SliceCondition* slice) {
  if (!event_sink_) return;
  if (const auto& slices = get_entry(id).conditions; slice == nullptr && slices.size() == 1) slice = slices.data();
  Event event{EventKind::kReservation, std::string(action), {id, id}, std::move(message)};
  if (slice != nullptr) event.slice = {slice->id, slice->name};
  event_sink_(std::move(event));
}

std::string Reservations::describe_entry(const Entry& entry) {
  const Reservation& reservation = *entry.reservation;
  if (entry.conditions.empty())
    return fmt::format("{} needs {}", reservation.owner, reservation.spec.requirements.to_string());
  const std::vector names(std::from_range, entry.conditions | std::views::transform(&SliceCondition::name));
  return fmt::format("{} has {} with fence {}", reservation.owner, format_truncated_list(names), reservation.fence);
}

Reservations::Entry Reservations::make_entry(const SharedReservation& reservation) const {
  Entry entry{reservation};
  for (const HeldSlice& held : reservation->slices) {
    entry.conditions.push_back(compute_condition(held, reservation->spec.requirements));
    if (!entry.conditions.back().fault.empty()) ++entry.fault_count;
  }
  return entry;
}

const Reservations::Entry& Reservations::get_entry(const std::string& id) const {
  if (const auto entry = entries_.find(id); entry != entries_.end()) return entry->second;
  throw OperationError(OperationError::kNotFound,
                       "there is no reservation {}: it was released, expired or never existed", quote_text(id));
}

}  // namespace slicewatch
