#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <optional>

namespace slicewatch {

using Seconds = std::chrono::duration<double>;

// A histogram of durations. The buckets range from heartbeat latency (100 us) to a stalled disk write (5 s).
struct Histogram {
  static constexpr std::array kBounds{0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0};

  void observe(Seconds duration) {
    ++counts.at(std::ranges::lower_bound(kBounds, duration.count()) - kBounds.begin());
    sum += duration;
  }

  std::array<std::int64_t, kBounds.size() + 1> counts{};
  Seconds sum{};
};

// The response counts and latencies of a server, by route.
struct HttpRequestMetrics {
  struct RouteMetrics {
    std::map<int, std::int64_t> count_by_status;
    Histogram durations;
  };

  // `route` must have static storage duration. `duration` is nullopt for a long poll.
  void record_request(const char* route, int status, std::optional<Seconds> duration) {
    RouteMetrics& entry = routes[route];
    ++entry.count_by_status[status];
    if (duration) entry.durations.observe(*duration);
  }

  std::map<const char*, RouteMetrics> routes;
};

}  // namespace slicewatch
