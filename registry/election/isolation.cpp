#include "registry/election/isolation.h"

namespace slicewatch {
namespace {

// Longer than an agent takes to find a new leader.
constexpr std::chrono::seconds kHandoverDelay{3};

}  // namespace

bool IsolationMonitor::update_isolation(Fleet& fleet, const AgentContacts& contacts, Millis extension, Time now) {
  std::size_t listed_silent_count = 0;
  for (const std::string& host_id : contacts.host_ids)
    listed_silent_count += fleet.postpone_death(host_id, now + extension) ? 1 : 0;
  // If `host_ids` is only a sample, any silent host may be contacting the standby.
  if (listed_silent_count > 0 && contacts.host_ids.size() < contacts.host_count) fleet.start_grace_period(now);

  const std::size_t alive_count = fleet.count_alive();
  const std::size_t silent_count =
      std::min(fleet.size() - alive_count,
               contacts.host_count * listed_silent_count / std::max<std::size_t>(1, contacts.host_ids.size()));
  // A large fleet needs time to connect to a new leader, and meanwhile its agents contact the standbys.
  const bool are_hosts_reconnecting = std::exchange(alive_count_, alive_count) < alive_count;
  if (are_hosts_reconnecting || silent_count <= 2 * alive_count) {
    isolated_since_.reset();
    return false;
  }
  if (!isolated_since_) isolated_since_ = now;
  return now - *isolated_since_ >= kHandoverDelay;
}

}  // namespace slicewatch
