#pragma once

// The requests that a Candidate makes of etcd, as data.

#include <variant>

#include "registry/store/etcd_layout.h"

namespace slicewatch {
namespace etcd_request {

struct ReadControl {};  // linearizable
struct GrantLease {};
struct RenewLease {
  std::int64_t lease_id = 0;
};
struct RevokeLease {
  std::int64_t lease_id = 0;
};
struct Transaction {
  struct Write {
    std::string key;
    std::optional<std::string> value;  // nullopt deletes the key
    std::int64_t lease_id = 0;
  };
  std::map<std::string, std::int64_t> required_revisions;  // by key; 0 requires that the key does not exist
  std::vector<Write> writes;
};

}  // namespace etcd_request

using EtcdRequest = std::variant<etcd_request::ReadControl, etcd_request::GrantLease, etcd_request::RenewLease,
                                 etcd_request::RevokeLease, etcd_request::Transaction>;

struct EtcdResponse {
  ControlSnapshot control;    // for ReadControl
  std::int64_t lease_id = 0;  // for GrantLease and RenewLease; 0 if the lease was not granted or has expired
};

}  // namespace slicewatch
