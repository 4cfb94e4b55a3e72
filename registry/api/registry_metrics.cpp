#include "registry/api/registry_metrics.h"

#include <ranges>

#include "protocol/capacity_metrics.h"

namespace slicewatch {
namespace {

constexpr std::size_t kMaxReservationSeries = 2000;
constexpr auto kHostStates = get_enum_names(HostState{});
constexpr auto kSliceStates = get_enum_names(SliceState{});
constexpr auto kReservationStates = get_enum_names(ReservationState{});

void write_role(MetricsWriter& text, bool is_leader) {
  text.begin_gauge("registry_role", "1 for the current role of this registry.");
  text.add_sample({{"role", "leader"}}, is_leader);
  text.add_sample({{"role", "standby"}}, !is_leader);
}

void write_reservations(MetricsWriter& text, const ReservationStatistics& statistics, Time now) {
  text.begin_gauge("reservations", "Reservations by state.");
  for (const auto& [state, count] : std::views::zip(kReservationStates, statistics.counts_by_state))
    text.add_sample({{"state", state}}, count);
  text.begin_gauge("reservation_state", "1 for the state that the reservation is in.");
  for (const ReservationView& view : statistics.views)
    text.add_state_set({{"reservation", view.reservation->id}}, "state", view.get_state());
  text.begin_counter("reservation_seconds_total", "Time that the reservation has been queued, and held or degraded.");
  for (const ReservationView& view : statistics.views) {
    const Reservation& reservation = *view.reservation;
    const Time grant_time = reservation.slices.empty() ? now : reservation.granted_at;
    text.add_sample({{"reservation", reservation.id}, {"state", "queued"}}, grant_time - reservation.created_at);
    text.add_sample({{"reservation", reservation.id}, {"state", "held"}}, now - grant_time);
  }
  text.begin_gauge("reservation_fault", "Always 1, for each slice that makes a reservation degraded.");
  for (const ReservationView& view : statistics.views) {
    std::set<std::string_view> written_ids;
    for (const SliceCondition& slice : view.conditions) {
      if (slice.fault.empty() || !written_ids.insert(slice.id).second) continue;
      const std::string_view notice = slice.was_announced ? "true" : "false";
      text.add_sample({{"reservation", view.reservation->id}, {"slice", slice.id}, {"notice", notice}}, 1);
    }
  }
}

void write_bundles(MetricsWriter& text, const Demand& demand) {
  text.begin_gauge("bundles", "Bundles of capacity requests, by whether they are placed on a host.");
  for (const auto& [subcluster, entry] : demand) {
    SubclusterDemand::Amounts sum;
    for (const auto& [bundle, counts] : entry.bundles)
      sum = {sum.requested_count + counts.requested_count, sum.unmet_count + counts.unmet_count};
    text.add_sample({{"subcluster", subcluster}, {"state", "placed"}}, sum.requested_count - sum.unmet_count);
    text.add_sample({{"subcluster", subcluster}, {"state", "unmet"}}, sum.unmet_count);
  }
}

void write_slice_counts(MetricsWriter& text, const SliceMetrics::CountMap& counts_by_key) {
  const auto write_samples = [&](SliceStateCounts SliceMetrics::Counts::* member) {
    for (const auto& [key, counts] : counts_by_key) {
      for (const auto state : kSliceStates)
        text.add_sample({{"type", key.first}, {"subcluster", key.second}, {"state", state}},
                        (counts.*member).get_count(parse_enum<SliceState>(state)));
    }
  };
  text.begin_gauge("slices", "Slices by type and state.");
  write_samples(&SliceMetrics::Counts::all);
  text.begin_gauge("slices_with_notice",
                   "Slices in which a host has announced its preemption or imminent maintenance.");
  write_samples(&SliceMetrics::Counts::with_notice);
}

void write_slice_series(MetricsWriter& text, std::span<const SliceMetrics::Entry> entries) {
  text.begin_gauge("slice_info", "Always 1. The labels describe the slice.");
  for (const auto& entry : entries) {
    const Verdict& slice = *entry.slice;
    const std::string subcluster = get_slice_class(slice).subcluster.value_or("");
    text.add_sample(
        {{"slice", slice.id}, {"name", slice.name}, {"type", slice.shape.pod_type}, {"subcluster", subcluster}}, 1);
  }
  text.begin_gauge("slice_state", "1 for the state that the slice is in.");
  for (const auto& entry : entries) text.add_state_set({{"slice", entry.slice->id}}, "state", entry.slice->state);
  text.begin_gauge("slice_notice", "1 if a host of the slice has announced its preemption or imminent maintenance.");
  for (const auto& entry : entries) text.add_sample({{"slice", entry.slice->id}}, entry.has_notice);
  text.begin_counter("slice_state_seconds_total", "Time that the slice has spent in each state.");
  for (const auto& entry : entries) {
    for (const auto& [state, time] : std::views::zip(kSliceStates, entry.time_in_states))
      text.add_sample({{"slice", entry.slice->id}, {"state", state}}, time);
  }
}

}  // namespace

std::string format_standby_metrics() {
  MetricsWriter text;
  write_role(text, false);
  return text.take_text();
}

std::function<std::string()> snapshot_metrics(RegistryState& state, std::size_t stream_count, Time now) {
  const RegistryMetrics& metrics = *state.get_metrics();
  MetricsWriter text;
  write_role(text, true);
  text.begin_gauge("hosts", "Hosts by state.");
  for (const auto& [name, count] : std::views::zip(kHostStates, metrics.host_counts))
    text.add_sample({{"state", name}}, count);
  write_capacity_metrics(text, "", state.get_capacity().get_groups({}), true);
  Demand demand{{"", {}}};
  state.get_requests().add_demand(demand);
  write_bundles(text, demand);
  text.begin_counter("events_total", "The sequence number of the last event.")
      .add_sample({}, state.get_history().get_last_sequence());
  text.begin_gauge("event_streams", "Open event streams.").add_sample({}, stream_count);
  write_request_metrics(text, "", metrics.requests);
  text.begin_histogram("loop_lag_seconds", "Delay of the registry's 50 ms tick.").add_sample({}, metrics.loop_lag);
  text.begin_histogram("store_commit_seconds", "Time to store one batch of changes.")
      .add_sample({}, metrics.commit_durations);
  text.begin_counter("store_failures_total", "Batches that could not be stored.")
      .add_sample({}, metrics.failed_commit_count);
  return [text = std::move(text), reservations = state.get_reservations().get_statistics(kMaxReservationSeries),
          slice_counts = metrics.slices.get_counts(), slices = metrics.slices.list_entries(now), now]() mutable {
    write_reservations(text, reservations, now);
    write_slice_counts(text, slice_counts);
    write_slice_series(text, slices);
    return text.take_text();
  };
}

}  // namespace slicewatch
