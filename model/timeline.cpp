#include "model/timeline.h"

namespace slicewatch {
namespace {

std::vector<const Event*> select_timeline_events(const Verdict& slice, std::span<const EventBatch> history,
                                                 std::int64_t last_sequence) {
  std::vector<const Event*> events;
  for (const EventBatch& batch : history) {
    for (const Event& event : *batch) {
      const bool is_about_slice = event.kind == EventKind::kSlice && event.slice.id == slice.id;
      const bool is_later_registry_event = event.kind == EventKind::kRegistry && !events.empty();
      if (event.sequence <= last_sequence && (is_about_slice || is_later_registry_event)) events.push_back(&event);
    }
  }
  return events;
}

}  // namespace

Timeline make_timeline(const Verdict& slice, std::span<const EventBatch> history, std::int64_t last_sequence,
                       Time now) {
  const std::vector<const Event*> events = select_timeline_events(slice, history, last_sequence);
  // Every state change since the oldest retained event has an event, so `previous_state` of the slice's first event
  // applies from the start of the history.
  std::optional<SliceState> state = events.empty() ? slice.state : events.front()->previous_state;
  Timeline timeline{.start_time = events.empty() ? slice.since : events.front()->monotonic_time};
  if (state && !history.empty())
    timeline.start_time = std::min(timeline.start_time, history.front()->front().monotonic_time);
  Time state_start_time = timeline.start_time;
  const auto accumulate_until = [&](Time time) {
    if (state)
      timeline.time_in_states.at(static_cast<std::size_t>(*state)) += std::max(time - state_start_time, Millis(0));
    state_start_time = time;
  };
  std::map<EntityRef, int> break_counts;
  for (const Event* event : events) {
    if (event->kind != EventKind::kSlice) continue;
    accumulate_until(event->monotonic_time);
    state = event->action == "forgotten" ? std::nullopt : std::optional(parse_enum<SliceState>(event->action));
    for (const EntityRef& host : event->faulty_hosts) ++break_counts[host];
  }
  accumulate_until(now);

  timeline.culprits.assign_range(break_counts);
  std::ranges::sort(timeline.culprits, {}, [](const auto& entry) { return std::pair(-entry.second, entry.first); });
  timeline.culprits.resize(std::min(timeline.culprits.size(), Timeline::kMaxCulprits));
  for (const Event* event : std::span(events).last(std::min(events.size(), Timeline::kMaxEvents)))
    timeline.events.push_back(*event);
  return timeline;
}

}  // namespace slicewatch
