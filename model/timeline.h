#pragma once

#include <array>
#include <span>

#include "model/event.h"

namespace slicewatch {

using TimeInStates = std::array<Millis, get_enum_names(SliceState{}).size()>;

// The history of one slice, as far back as events are retained.
struct Timeline {
  static constexpr std::size_t kMaxEvents = 1000;
  static constexpr std::size_t kMaxCulprits = 10;

  std::vector<Event> events;  // the latest slice events and the registry events among them, oldest first
  Time start_time;
  TimeInStates time_in_states{};
  std::vector<std::pair<EntityRef, int>> culprits;  // with the number of times each host broke the slice, descending
};

Timeline make_timeline(const Verdict& slice, std::span<const EventBatch> history, std::int64_t last_sequence, Time now);

}  // namespace slicewatch
