#pragma once

#include <compare>
#include <cstdint>

#include "util/enum_names.h"

namespace slicewatch {

enum class Priority : std::uint8_t { kHigh, kMedium, kLow };
constexpr auto get_enum_names(Priority /*tag*/) { return make_string_array("high", "medium", "low"); }

// The order in which reservations and requests are served, in one sequence: the smaller value is first.
struct SchedulingOrder {
  Priority priority = Priority::kMedium;
  std::int64_t arrival = 0;  // a counter, not a time, so that it is unique and unaffected by clock steps

  auto operator<=>(const SchedulingOrder&) const = default;
};

}  // namespace slicewatch
