#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace slicewatch {

using Millis = std::chrono::milliseconds;
// A time on the monotonic clock. All logic uses Time; WallTime is only for display and storage.
using Time = std::chrono::time_point<std::chrono::steady_clock, Millis>;
using WallTime = std::chrono::sys_time<Millis>;

// Converts between Time and WallTime.
struct WallOffset {
  Millis offset{};

  WallTime to_wall(Time time) const { return WallTime(time.time_since_epoch() + offset); }
  Time from_wall(WallTime time) const { return Time(time.time_since_epoch() - offset); }
};

// Parses "500ms", "1.5s", "10m", "1h" or "1d". Throws InputError for other input, including a number without a unit.
Millis parse_duration(std::string_view text);
// Rounds `age` down for display: "45s", "4m", "3h12m", "2d4h".
std::string format_age(Millis age);

enum class Precision : std::uint8_t { kSeconds, kMilliseconds };

// Formats `time` in UTC: "2027-01-02T10:00:00Z". The default omits fractional seconds, which some tools cannot parse.
std::string format_rfc3339(WallTime time, Precision precision = Precision::kSeconds);
// Throws InputError.
WallTime parse_rfc3339(const std::string& text);

}  // namespace slicewatch
