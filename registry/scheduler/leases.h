#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "util/time.h"

namespace slicewatch {

// The expiry times of reservations or requests. They are not stored: after a restart, each lease gets its full TTL.
class Leases {
 public:
  void renew_lease(const std::string& id, Millis ttl, Time now) {
    remove_lease(id);
    by_id_[id] = {ttl, now + ttl};
    by_expiry_.emplace(now + ttl, id);
  }

  void renew_all(Time now) {
    for (const auto& [id, lease] : std::map(by_id_)) renew_lease(id, lease.ttl, now);
  }

  void remove_lease(const std::string& id) {
    if (const auto lease = by_id_.extract(id)) by_expiry_.erase({lease.mapped().expiry, id});
  }

  Time get_expiry(const std::string& id) const { return by_id_.at(id).expiry; }

  std::optional<std::string> find_first_expired(Time now) const {
    if (by_expiry_.empty() || by_expiry_.begin()->first > now) return std::nullopt;
    return by_expiry_.begin()->second;
  }

 private:
  struct Lease {
    Millis ttl{};
    Time expiry;
  };

  std::map<std::string, Lease> by_id_;
  std::set<std::pair<Time, std::string>> by_expiry_;
};

}  // namespace slicewatch
