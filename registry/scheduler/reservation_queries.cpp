#include "registry/scheduler/reservations.h"

namespace slicewatch {

std::string Reservations::get_version(const std::string& id) const {
  const Entry& entry = get_entry(id);
  return ReservationView{entry.reservation, entry.conditions}.get_version();
}

ReservationView Reservations::get_view(const std::string& id) const {
  const Entry& entry = get_entry(id);
  const Reservation& reservation = *entry.reservation;
  ReservationView view{entry.reservation, entry.conditions, leases_.get_expiry(id)};
  if (!reservation.slices.empty()) return view;
  const auto find_blocker = queue_.make_blocker_lookup(reservation.get_scheduling_order());
  view.waiting_for = inventory_.explain_shortage(reservation.spec.requirements, find_blocker);
  return view;
}

PartialPage<ReservationView> Reservations::list_reservations(const std::function<bool(const Reservation&)>& predicate,
                                                             const PageRequest& page_request,
                                                             PartialPage<ReservationView> page) const {
  const auto make_item = [&](const Entry& entry) -> std::optional<ReservationView> {
    if (!predicate(*entry.reservation)) return std::nullopt;
    return ReservationView{entry.reservation, entry.conditions, leases_.get_expiry(entry.reservation->id)};
  };
  const auto get_weight = [](const ReservationView& item) {
    const SliceRequirements& requirements = item.reservation->spec.requirements;
    return item.conditions.size() + requirements.worker_selectors.size() + requirements.names.size() +
           requirements.filter.selector.count_values();
  };
  return read_page(entries_, page_request, make_item, get_weight, std::move(page));
}

int Reservations::count_held_slices(const Filter& filter, const std::optional<std::string>& id,
                                    std::string_view owner) const {
  const auto matches_filter = fleet_.get_slices().make_predicate(filter);
  const auto count_slices = [&](const Entry& entry) {
    int count = 0;
    for (std::size_t index = 0; index < entry.conditions.size(); ++index) {
      if (!entry.conditions[index].fault.empty()) continue;
      const SharedVerdict slice = find_current_verdict(entry.reservation->slices[index]);
      if (slice && slice->state == SliceState::kInUse && matches_filter(*slice)) ++count;
    }
    return count;
  };
  if (id) return contains(*id) ? count_slices(get_entry(*id)) : 0;
  int total = 0;
  for (const auto& [entry_id, entry] : entries_) total += entry.reservation->owner == owner ? count_slices(entry) : 0;
  return total;
}

ReservationStatistics Reservations::get_statistics(std::size_t max_view_count) const {
  ReservationStatistics statistics;
  for (const auto& [id, entry] : entries_) {
    ++statistics.counts_by_state.at(std::to_underlying(entry.get_state()));
    if (entries_.size() <= max_view_count) statistics.views.push_back({entry.reservation, entry.conditions});
  }
  return statistics;
}

void Reservations::add_demand(Demand& demand) const {
  for (const auto& [id, entry] : entries_) {
    const SliceRequirements& requirements = entry.reservation->spec.requirements;
    const Filter& filter = requirements.filter;
    const std::string subcluster = filter.subcluster.value_or("");
    SliceDemandKey key{filter.type ? filter.type->to_string() : "", filter.topology.value_or(""),
                       requirements.chips_per_host,
                       filter.selector.merge_common_terms(requirements.worker_selectors)
                           .replace_key_terms(kSubclusterLabel, subcluster)};
    // After the grant, a swap accepts only the granted shape.
    if (!entry.conditions.empty()) {
      const SliceShape& shape = entry.reservation->slices.front().shape;
      key = {shape.pod_type, shape.topology.value_or(""), shape.chips_per_host, key.selector};
    }
    const auto add_slices = [&](std::size_t count, std::size_t fault_count) {
      auto& amounts = demand[subcluster].slices[key];
      amounts.requested_count += count;
      amounts.unmet_count += entry.conditions.empty() ? count : fault_count;
    };
    if (requirements.names.empty()) add_slices(requirements.slice_count, entry.fault_count);
    for (std::size_t index = 0; index < requirements.names.size(); ++index) {
      // The selector includes the name so that an autoscaler does not create a slice that cannot be granted.
      key.selector = key.selector.replace_key_terms(kSliceNameLabel,
                                                    to_label_value(split(requirements.names[index], '@').front()));
      add_slices(1, entry.conditions.empty() || entry.conditions[index].fault.empty() ? 0 : 1);
    }
  }
}

}  // namespace slicewatch
