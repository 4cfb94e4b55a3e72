// The hosts of a granted reservation: assignment, condition tracking and swaps.

#include <algorithm>
#include <ranges>

#include "registry/scheduler/reservations.h"

namespace slicewatch {
namespace {

// 15 hexadecimal digits of the key's digest fit in a std::string without allocation.
std::string make_key_tag(const Host& host) {
  return fmt::format("{:015x}", truncate_digest(host.record.key_digest) >> 4U);
}

HostAssignment make_assignment(const Reservation& reservation, std::size_t slice_index) {
  return {reservation.id, slice_index, reservation.granted_at};
}

// Returns true if `slice` is healthy and is assigned only to `slice_index` of `reservation`, as after host replacement.
bool can_reuse_slice(const Verdict& slice, const Reservation& reservation, std::size_t slice_index) {
  const auto is_usable = [&](const HostView& host) {
    const HostAssignment assignment = host.assignment ? *host.assignment : HostAssignment();
    const bool is_same_slot = assignment.reservation == reservation.id && assignment.slice_index == slice_index;
    return assignment.requester.empty() && (assignment.reservation.empty() || is_same_slot);
  };
  // Busy chips are allowed, because the reservation's job uses them.
  return slice.state == SliceState::kInUse && !slice.get_holders().empty() &&
         std::ranges::all_of(slice.hosts, is_usable) && slice.shape == reservation.slices[slice_index].shape &&
         reservation.spec.requirements.filter.matches(slice) &&
         SliceInventory::matches_selectors(slice, reservation.spec.requirements, slice_index);
}

}  // namespace

HeldSlice Reservations::make_held_slice(const Verdict& slice) const {
  HeldSlice held{slice.id, slice.name, slice.shape, {}, slice.scope};
  held.hosts.reserve(slice.hosts.size());
  for (const HostView& host : slice.hosts) {
    const Report& report = *host.report;
    const Host& fleet_host = fleet_.get_host(host.dense_id);
    held.hosts.push_back({report.host_id, report.hostname, get_host_address(report), make_key_tag(fleet_host)});
  }
  return held;
}

void Reservations::set_hosts_assigned(const Entry& entry, bool is_assigned) {
  const Reservation& reservation = *entry.reservation;
  for (std::size_t index = 0; index < reservation.slices.size(); ++index) {
    const HostAssignment assignment = make_assignment(reservation, index);
    const auto modify = [&](HostAssignment& target) {
      target.copy_reservation(is_assigned ? assignment : HostAssignment());
    };
    for (const HeldHost& host : reservation.slices[index].hosts)
      fleet_.update_assignment(host.host_id, modify, {host.hostname, host.address});
    fleet_.set_slice_assignment(entry.conditions[index].id, assignment, is_assigned);
  }
}

// Throws OperationError if a host of `expired`, its successor, or a current member of its slices is assigned.
void Reservations::check_hosts_unassigned(const Reservation& expired) const {
  const auto check_unassigned = [&](const HostAssignment* assignment, std::string_view hostname) {
    if (assignment == nullptr || (assignment->reservation.empty() && assignment->requester.empty())) return;
    const std::string& holder = assignment->reservation.empty() ? assignment->requester : assignment->reservation;
    throw OperationError(OperationError::kConflict, "the reservation {} has expired, and {} now has its host {}",
                         expired.id, holder, hostname);
  };
  for (const HeldSlice& slice : expired.slices) {
    for (const Host* member : fleet_.get_slices().get_members(slice.id))
      check_unassigned(member->get_view().assignment.get(), member->effective_report->hostname);
    for (const HeldHost& host : slice.hosts) {
      check_unassigned(fleet_.find_assignment(host.host_id).get(), host.hostname);
      for (const Host* successor : fleet_.list_possible_successors({host.hostname, host.address}, slice.id)) {
        if (fleet_.is_replaced_by(fleet_.find_host(host.host_id), *successor, expired.granted_at))
          check_unassigned(successor->get_view().assignment.get(), successor->effective_report->hostname);
      }
    }
  }
}

// Searches by host first, because renaming a slice changes its id.
SharedVerdict Reservations::find_current_verdict(const HeldSlice& held) const {
  for (const HeldHost& held_host : held.hosts) {
    if (SharedVerdict slice = fleet_.find_slice_by_host(held_host.host_id)) return slice;
  }
  const auto matches = fleet_.get_slices().find_slices(held.id);
  return matches.empty() ? nullptr : matches.front();
}

SliceCondition Reservations::compute_condition(const HeldSlice& held, const SliceRequirements& requirements) const {
  std::vector<std::string> key_tags;
  key_tags.reserve(held.hosts.size());
  for (const HeldHost& held_host : held.hosts) {
    const Host* host = fleet_.find_host(held_host.host_id);
    key_tags.push_back(host == nullptr ? "" : make_key_tag(*host));
  }
  const SharedVerdict slice = find_current_verdict(held);
  SliceCondition condition = evaluate_held_slice(held, slice.get(), key_tags);
  if (slice && condition.fault.empty() && condition.notice.empty() && !requirements.filter.matches(*slice))
    condition.notice = "it no longer matches the subcluster or the selector";
  return condition;
}

void Reservations::apply_transitions(const Fleet::Transitions& transitions) {
  std::set<std::pair<std::string_view, std::size_t>> affected_slices;
  const HostAssignment* last_assignment = nullptr;
  const auto add_affected = [&](const HostView& host) {
    if (host.is_reserved() && std::exchange(last_assignment, host.assignment.get()) != host.assignment.get())
      affected_slices.emplace(host.assignment->reservation, host.assignment->slice_index);
  };
  for (const auto& transition : transitions.slices) {
    inventory_.apply_transition(transition);
    const auto& [before, after] = transition;
    if (before && before->shape.host_count > 1 && before->is_reserved() && !(after && after->is_reserved()))
      queue_.set_unblocked_flag();
    for (const SharedVerdict& slice : {before, after}) {
      if (!slice) continue;
      queue_.mark_slice_changed(slice);
      std::ranges::for_each(slice->hosts, add_affected);
    }
  }
  for (const auto& [before, after] : transitions.hosts) add_affected(after.report ? after : before);
  for (const auto& [id, slice_index] : affected_slices) update_condition(std::string(id), slice_index);
}

void Reservations::update_condition(const std::string& id, std::size_t slice_index) {
  const auto match = entries_.find(id);
  if (match == entries_.end() || slice_index >= match->second.conditions.size()) return;
  Entry& entry = match->second;
  const Reservation& reservation = *entry.reservation;
  const SliceCondition after = compute_condition(reservation.slices[slice_index], reservation.spec.requirements);
  const SliceCondition before = std::exchange(entry.conditions[slice_index], after);
  if (before != after) changed_ids_.insert(id);
  if (before.id != after.id) {
    fleet_.set_slice_assignment(before.id, make_assignment(reservation, slice_index), false);
    fleet_.set_slice_assignment(after.id, make_assignment(reservation, slice_index), true);
  }
  if (before.fault.empty() == after.fault.empty()) return;
  entry.fault_count += after.fault.empty() ? -1 : 1;
  emit_event(id, to_string(entry.get_state()),
             fmt::format("{}: {}", after.name, after.fault.empty() ? "intact again" : after.fault), &after);
}

// Throws OperationError unless there is a replacement for each of `slice_indexes`.
SliceList Reservations::choose_replacements(const Reservation& reservation,
                                            std::span<const std::size_t> slice_indexes) const {
  if (slice_indexes.empty()) return {};
  const SliceRequirements& requirements = reservation.spec.requirements;
  const HeldSlice& held = reservation.slices.front();
  if (auto slices = inventory_.find_replacements(requirements, held, slice_indexes); !slices.empty()) return slices;
  SliceRequirements unmet{requirements.filter, held.shape.chips_per_host, static_cast<int>(slice_indexes.size())};
  unmet.filter.type = parse_accelerator_type(held.shape.pod_type);
  unmet.filter.topology = held.shape.topology;
  for (const std::size_t index : slice_indexes) {
    if (!requirements.names.empty()) unmet.names.push_back(requirements.names[index]);
  }
  throw OperationError(OperationError::kShortage, "{}", inventory_.explain_shortage(unmet, nullptr));
}

// Returns the held slice or a slice that inherited its reservation, or null if none passes `can_reuse_slice`.
SharedVerdict Reservations::find_reusable_slice(const Reservation& reservation, std::size_t slice_index) const {
  const HeldSlice& held = reservation.slices[slice_index];
  std::vector candidates{find_current_verdict(held)};
  const HeldHost& first_host = held.hosts.front();
  for (const Host* successor : fleet_.list_possible_successors({first_host.hostname, first_host.address}, held.id))
    candidates.push_back(fleet_.get_slices().find_host_verdict(*successor));
  const auto is_reusable = [&](const auto& slice) {
    return slice && can_reuse_slice(*slice, reservation, slice_index);
  };
  const auto match = std::ranges::find_if(candidates, is_reusable);
  return match == candidates.end() ? nullptr : *match;
}

void Reservations::swap_slices(const std::string& id, const std::vector<std::string>& names, const Caller& caller,
                               Time now, const std::string& idempotency_key) {
  const Entry& entry = get_entry(id);
  const SharedReservation original = entry.reservation;
  caller.check_can_modify("reservation", id, original->owner);
  if (original->slices.empty())
    throw OperationError(OperationError::kConflict, "the reservation {} is queued and has no slices to swap", id);
  if (!idempotency_key.empty() && idempotency_key == original->swap_key) return;
  const std::set<std::string_view> named_slices(std::from_range, names);
  std::set<std::string_view> unknown_names = named_slices;
  for (const SliceCondition& condition : entry.conditions) {
    unknown_names.erase(condition.id);
    unknown_names.erase(condition.name);
  }
  if (!unknown_names.empty())
    throw OperationError(OperationError::kConflict, "the reservation {} holds no slice {}", id,
                         quote_text(*unknown_names.begin()));

  Reservation swapped = *original;
  swapped.swap_key = idempotency_key;
  std::vector<std::size_t> replaced_indexes;
  bool is_changed = false;
  for (std::size_t index = 0; index < original->slices.size(); ++index) {
    const SliceCondition& condition = entry.conditions[index];
    const bool is_named = named_slices.contains(condition.id) || named_slices.contains(condition.name);
    if (!is_named && condition.fault.empty()) continue;
    is_changed = true;
    if (const SharedVerdict reusable = is_named ? nullptr : find_reusable_slice(*original, index)) {
      swapped.slices[index] = make_held_slice(*reusable);
    } else {
      replaced_indexes.push_back(index);
    }
  }
  if (!is_changed) return;
  for (const auto& [index, slice] : std::views::zip(replaced_indexes, choose_replacements(*original, replaced_indexes)))
    swapped.slices[index] = make_held_slice(*slice);
  swapped.fence = fence_counter_.increment_value();
  save_reservation(std::move(swapped), now);
}

}  // namespace slicewatch
