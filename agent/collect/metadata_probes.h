#pragma once

#include <optional>
#include <string>

#include "os/clock.h"
#include "os/jitter.h"
#include "probes/gce/metadata.h"
#include "probes/probe.h"

namespace slicewatch {

UpcomingMaintenance parse_upcoming_maintenance(std::string_view text);

// Reads the host's identity from the metadata server. During an outage, it publishes the error with the last
// values, which are its state.
class MetadataProbe : public StatefulProbe<MetadataFacts, std::monostate, Variables> {
 public:
  explicit MetadataProbe(std::string host) : client_(std::move(host)) {}

  void read(const Input& input, const Publish& publish) override;
  Millis get_next_delay(Millis period) override;

 private:
  MetadataClient client_;
  bool is_first_read_ = true;
  int failure_count_ = 0;
};

// Long-polls one metadata key. The period applies only if the key is absent or the server does not hold the request.
// The value is saved so that a notice survives a restart of the agent during a metadata outage.
template <typename Value>
class NoticeProbe : public StatefulProbe<std::optional<Value>, std::monostate, std::string> {
 public:
  using Publish = std::function<void(const std::optional<Value>&)>;

  NoticeProbe(std::string host, std::string key, Value (*parse)(std::string_view))
      : client_(std::move(host)), watched_key_{std::move(key)}, parse_(parse) {}

  void read(const std::monostate& /*input*/, const Publish& publish) override {
    previous_etag_ = watched_key_.etag;
    request_time_ = get_monotonic_time();
    failure_count_ = client_.wait_for_change(watched_key_) ? 0 : std::min(failure_count_ + 1, 100);
    if (failure_count_ > 0) return;
    this->state_ = watched_key_.value;
    publish(parse_(this->state_));
  }

  Millis get_next_delay(Millis period) override {
    if (failure_count_ > 0) return compute_backoff(failure_count_ - 1, std::chrono::seconds(1));
    const bool can_long_poll = !watched_key_.etag.empty() && watched_key_.etag != previous_etag_;
    return request_time_ + (can_long_poll ? Millis(100) : period) - get_monotonic_time();
  }

  void restore_state(std::string state, const Publish& publish) override {
    this->state_ = std::move(state);
    publish(parse_(this->state_));
  }

 private:
  MetadataClient client_;
  WatchedMetadataKey watched_key_;
  Value (*parse_)(std::string_view);
  std::string previous_etag_;
  Time request_time_;
  int failure_count_ = 0;
};

}  // namespace slicewatch
