#include "protocol/event_json.h"

#include <numeric>
#include <ranges>

#include "protocol/json_builder.h"
#include "protocol/json_writer.h"
#include "util/time.h"

namespace slicewatch {
namespace {

void add_host(JsonWriter& json, const EntityRef& host) {
  json.add_field("host_id", host.id).add_field("hostname", host.name);
}

void add_event(JsonWriter& json, const Event& event) {
  const std::string time = format_rfc3339(event.wall_time, Precision::kMilliseconds);
  json.add_field("sequence", event.sequence).add_field("time", time);
  json.add_field("type", event.get_type()).add_field("message", event.message);
  if (event.kind == EventKind::kReservation) {
    json.add_field("reservation", event.subject.id);
  } else if (!event.subject.id.empty()) {
    add_host(json, event.subject);
  }
  if (!event.slice.id.empty()) json.add_field("slice_id", event.slice.id).add_field("slice", event.slice.name);
  if (event.previous_state) json.add_field("previous", to_string(*event.previous_state));
  if (!event.faulty_hosts.empty())
    json.add_key("blamed").add_objects(event.faulty_hosts, [&](const EntityRef& host) { add_host(json, host); });
}

}  // namespace

std::string encode_event(const Event& event) {
  return encode_object([&](JsonWriter& json) { add_event(json, event); });
}

std::string encode_timeline(const Verdict& slice, const Timeline& timeline, WallOffset clock) {
  Json summary{{"id", slice.id}, {"name", slice.name}, {"from", format_rfc3339(clock.to_wall(timeline.start_time))}};
  const auto total_ms =
      std::accumulate(timeline.time_in_states.begin(), timeline.time_in_states.end(), Millis(0)).count();
  for (const auto [index, duration] : std::views::enumerate(timeline.time_in_states)) {
    const auto state = static_cast<SliceState>(index);
    double share = state == slice.state ? 1 : 0;
    if (total_ms != 0) share = static_cast<double>(duration.count()) / static_cast<double>(total_ms);
    summary["states"][to_string(state)] = {{"seconds", thousandths_to_json(duration.count())}, {"share", share}};
  }
  return encode_object([&](JsonWriter& json) {
    json.add_members(summary).add_key("culprits").add_objects(timeline.culprits, [&](const auto& culprit) {
      add_host(json, culprit.first);
      json.add_field("breaks", culprit.second);
    });
    json.add_key("events").add_objects(timeline.events, [&](const Event& event) { add_event(json, event); });
  });
}

}  // namespace slicewatch
