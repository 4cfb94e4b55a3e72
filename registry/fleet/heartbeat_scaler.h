#pragma once

#include <algorithm>
#include <utility>

#include "model/liveness.h"

namespace slicewatch {

// Scales the heartbeat interval and the liveness timeouts together to bound the fleet's total heartbeat rate.
class HeartbeatScaler {
 public:
  // Returns true if the result of `scale_timeouts` changed.
  bool update_multiplier(std::size_t host_count, const LivenessConfig& config, int max_per_second, Time now) {
    const auto compute_multiplier = [&](std::size_t count) {
      const std::int64_t max_per_thousand_intervals = max_per_second * config.interval.count();
      const std::int64_t required =
          ((1000 * static_cast<std::int64_t>(count)) + max_per_thousand_intervals - 1) / max_per_thousand_intervals;
      return static_cast<int>(std::clamp<std::int64_t>(required, 1, kMaxInterval / config.interval));
    };
    // Hysteresis of 5% prevents oscillation when `host_count` is near a threshold.
    const int multiplier = std::clamp(interval_multiplier_, compute_multiplier(host_count),
                                      compute_multiplier(host_count + (host_count / 20)));
    if (std::exchange(interval_multiplier_, multiplier) != multiplier) interval_changed_at_ = now;
    const bool is_propagated = now - interval_changed_at_ >= config.silent_after * timeout_multiplier_;
    const int timeout_multiplier = is_propagated ? multiplier : std::max(multiplier, timeout_multiplier_);
    return std::exchange(timeout_multiplier_, timeout_multiplier) != timeout_multiplier;
  }

  LivenessConfig scale_timeouts(LivenessConfig config) const {
    config.interval *= timeout_multiplier_;
    config.silent_after *= timeout_multiplier_;
    config.dead_after *= timeout_multiplier_;
    return config;
  }

  // Returns the interval that is sent to agents, or nullopt if `configured_interval` applies unscaled.
  std::optional<Millis> scale_interval(Millis configured_interval) const {
    if (interval_multiplier_ == 1) return std::nullopt;
    return std::min(configured_interval * interval_multiplier_, kMaxInterval);
  }

 private:
  int interval_multiplier_ = 1;
  int timeout_multiplier_ = 1;  // decreases only after every agent has had time to receive the shorter interval
  Time interval_changed_at_;
};

}  // namespace slicewatch
