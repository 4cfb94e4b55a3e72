#pragma once

#include "registry/election/etcd_request.h"

namespace slicewatch {

// An in-memory model of etcd's leases and control keys, on virtual time.
class FakeEtcd {
 public:
  static constexpr Millis kLeaseTtl{2000};

  EtcdResponse execute_request(const EtcdRequest& request, Time now) {
    expire_leases(now);
    return std::visit([&](const auto& typed_request) { return execute(typed_request, now); }, request);
  }

  // Returns an entry with revision 0 if there is no leader at `now`.
  const EtcdClient::Entry& get_leader(Time now) {
    expire_leases(now);
    return control_[etcd_key::kLeader];
  }

  void revoke_lease(std::int64_t lease_id) {
    if (lease_expiries_.erase(lease_id) > 0)
      std::erase_if(control_.entries, [&](const auto& entry) { return entry.second.lease_id == lease_id; });
  }

  // After an outage from `now` until `end`, etcd restarts the TTL of every lease.
  void start_outage(Time now, Time end) {
    expire_leases(now);
    for (auto& [lease_id, expiry] : lease_expiries_) expiry = end + kLeaseTtl;
  }

 private:
  void expire_leases(Time now) {
    for (auto next = lease_expiries_.begin(); next != lease_expiries_.end();) {
      const auto [lease_id, expiry] = *next++;
      if (expiry <= now) revoke_lease(lease_id);
    }
  }

  EtcdResponse execute(etcd_request::ReadControl /*request*/, Time /*now*/) const { return {control_}; }

  EtcdResponse execute(etcd_request::GrantLease /*request*/, Time now) {
    lease_expiries_[++last_lease_id_] = now + kLeaseTtl;
    return {.lease_id = last_lease_id_};
  }

  EtcdResponse execute(etcd_request::RenewLease request, Time now) {
    if (!lease_expiries_.contains(request.lease_id)) return {};
    lease_expiries_[request.lease_id] = now + kLeaseTtl;
    return {.lease_id = request.lease_id};
  }

  EtcdResponse execute(etcd_request::RevokeLease request, Time /*now*/) {
    revoke_lease(request.lease_id);
    return {};
  }

  EtcdResponse execute(const etcd_request::Transaction& request, Time /*now*/) {
    for (const auto& [key, revision] : request.required_revisions) {
      if (control_[key].revision != revision) return {};
    }
    for (const auto& write : request.writes) {
      if (write.lease_id != 0 && !lease_expiries_.contains(write.lease_id)) return {};
    }
    ++control_.revision;
    for (const auto& [key, value, lease_id] : request.writes) {
      control_.entries.erase(key);
      if (value) control_.entries[key] = {.value = *value, .revision = control_.revision, .lease_id = lease_id};
    }
    return {};
  }

  ControlSnapshot control_;
  std::map<std::int64_t, Time> lease_expiries_;
  std::int64_t last_lease_id_ = 0;
};

}  // namespace slicewatch
