#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "util/time.h"

namespace slicewatch {

// A registry's right to write to the store and to serve requests from the state that it loaded. Thread-safe. `end` is
// permanent: the next leader loads the store again.
class Leadership {
 public:
  // For SQLite: valid until `end` is called.
  Leadership() = default;
  // For etcd: not valid until `extend_lease` is called.
  Leadership(std::int64_t term, Time serving_start)
      : term_(term), serving_start_(serving_start), lease_expiry_(Time::min()) {}

  // The etcd revision at which this registry was elected.
  std::int64_t get_term() const { return term_; }
  // The time by which the previous leader has stopped serving, even if it has not detected the election.
  Time get_serving_start() const { return serving_start_; }
  // Returns true if no later leader can be serving at `now`.
  bool is_lease_valid(Time now) const { return !has_ended() && now < lease_expiry_.load(); }
  // Returns true if no other leader, earlier or later, can be serving at `now`.
  bool can_serve(Time now) const { return now >= serving_start_ && is_lease_valid(now); }
  bool has_ended() const { return has_ended_; }

  void extend_lease(Time expiry) { lease_expiry_ = expiry; }
  void end() { has_ended_ = true; }

 private:
  std::int64_t term_ = 0;
  Time serving_start_ = Time::min();
  std::atomic<Time> lease_expiry_ = Time::max();
  std::atomic<bool> has_ended_ = false;
};

using SharedLeadership = std::shared_ptr<Leadership>;

}  // namespace slicewatch
