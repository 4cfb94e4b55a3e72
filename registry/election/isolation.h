#pragma once

#include "registry/election/agent_contacts.h"
#include "registry/fleet/fleet.h"

namespace slicewatch {

// Detects, on the leader, a network partition from hosts that can still reach a standby.
class IsolationMonitor {
 public:
  // Prevents the hosts in `contacts` from being marked dead for `extension`. Returns true if the leader should resign:
  // for 3 s, silent hosts that reach a standby have outnumbered alive hosts by over 2 to 1, and no host has
  // reconnected.
  bool update_isolation(Fleet& fleet, const AgentContacts& contacts, Millis extension, Time now);

 private:
  std::optional<Time> isolated_since_;
  std::size_t alive_count_ = 0;  // at the last update
};

}  // namespace slicewatch
