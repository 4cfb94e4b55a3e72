#pragma once

#include <ctime>

#include "util/time.h"

namespace slicewatch {

// Uses CLOCK_BOOTTIME, which advances during suspend, so that a suspend is detected as a stall.
inline Time get_monotonic_time() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return Time(std::chrono::seconds(now.tv_sec) + std::chrono::floor<Millis>(std::chrono::nanoseconds(now.tv_nsec)));
}

inline WallTime get_wall_time() { return std::chrono::floor<Millis>(std::chrono::system_clock::now()); }

// Tracks the offset of the wall clock. Ignores changes of up to 500 ms, so that displayed times are stable.
class WallClock {
 public:
  WallOffset get_offset() {
    const Millis measured_offset = get_wall_time().time_since_epoch() - get_monotonic_time().time_since_epoch();
    if (std::chrono::abs(measured_offset - offset_.offset) > Millis(500)) offset_.offset = measured_offset;
    return offset_;
  }

 private:
  WallOffset offset_;
};

}  // namespace slicewatch
