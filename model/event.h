#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/verdict.h"

namespace slicewatch {

enum class EventKind : std::uint8_t { kHost, kSlice, kReservation, kCordon, kRegistry };
constexpr auto get_enum_names(EventKind /*tag*/) {
  return make_string_array("host", "slice", "reservation", "cordon", "registry");
}

struct EntityRef {
  std::string id;
  std::string name;

  bool matches(std::string_view id_or_name) const { return id == id_or_name || name == id_or_name; }
  auto operator<=>(const EntityRef&) const = default;
};

struct Event {
  EventKind kind = EventKind::kHost;
  std::string action;  // the new state, or a verb such as "added" or "forgotten"
  EntityRef subject;
  std::string message;
  EntityRef slice;                           // the affected slice, if any
  std::vector<EntityRef> faulty_hosts;       // the hosts that became faulty in this event
  std::optional<SliceState> previous_state;  // set in a slice event, unless the slice is new
  std::int64_t sequence = 0;
  Time monotonic_time;
  WallTime wall_time;  // stored so that a wall clock step does not change the displayed time
  Millis uptime{};     // cumulative registry uptime, which determines when the event expires

  // For example "slice_broken".
  std::string get_type() const { return fmt::format("{}_{}", to_string(kind), action); }
};

// Consecutive events, the unit in which history is retained and stored. Immutable once shared.
using EventBatch = std::shared_ptr<const std::vector<Event>>;

// An empty field matches every event.
struct EventFilter {
  std::vector<std::string> types;  // event types or kinds
  std::string slice;               // matches the events of the slice, of its hosts and of its cordons
  std::string host;
  std::string reservation;

  bool matches(const Event& event) const;
};

// Returns `text` if it is an event kind or type, and throws InputError otherwise.
std::string parse_event_type(std::string_view text);

// Return nullopt if the change needs no event. A nonexistent host has a null `report`; a nonexistent slice is null.
std::optional<Event> make_change_event(const HostView& before, const HostView& after);
std::optional<Event> make_change_event(const Verdict* before, const Verdict* after);

}  // namespace slicewatch
