#pragma once

#include "model/liveness.h"
#include "transport/response_writer.h"

namespace slicewatch {

// Detects event loop stalls from late or slow ticks. A heartbeat that is read after a stall may be from a host that has
// died since, so it must be recorded with its arrival time.
class LoopLagMonitor {
 public:
  explicit LoopLagMonitor(Time now) : last_tick_end_(now), backlog_end_(now + kBacklogDuration) {}

  // Returns how late the tick is.
  Millis begin_tick(Time now) {
    if (now - last_tick_end_ >= kStallThreshold) backlog_end_ = now + kBacklogDuration;
    return std::max(Millis(0), now - last_tick_end_ - Liveness::kTickInterval);
  }
  void end_tick(Time start_time, Time now) {
    last_tick_end_ = now;
    if (now - start_time >= kStallThreshold) backlog_end_ = now + kBacklogDuration;
  }
  // Returns `now` except during and after a stall, because reading the request's age takes a system call.
  Time estimate_arrival_time(const ResponseWriter& writer, Time now) const {
    if (now >= backlog_end_ && now - last_tick_end_ < kStallThreshold) return now;
    const Millis request_age = writer.get_request_age();
    return request_age < kStallThreshold ? now : now - request_age;
  }

 private:
  static constexpr Millis kStallThreshold{150};
  static constexpr Millis kBacklogDuration{2000};

  Time last_tick_end_;
  Time backlog_end_;  // until this time, requests may have waited in socket buffers
};

}  // namespace slicewatch
