#pragma once

#include "registry/election/election.h"
#include "registry/election/isolation.h"
#include "registry/server/term_manager.h"

namespace slicewatch {

// Takes part in the etcd election and applies each result: starts a Term when elected, and resigns when isolated. On a
// standby, it keeps the credentials and the watermark up to date. The destructor resigns.
class ClusterMember {
 public:
  // Requires `context.etcd`.
  ClusterMember(ReplicaContext& context, TermManager& terms);

  // Returns the leader's URL, "a restore", or the empty string if there is no leader.
  const std::string& get_leader_name() const { return leader_name_; }
  // Makes a standby fetch the credentials again.
  void invalidate_credentials() { credentials_revision_ = 0; }

 private:
  Election::Callbacks make_election_callbacks();
  // `watermark_sequence` was read before the election round began.
  void handle_update(const ElectionUpdate& update, std::int64_t watermark_sequence);
  void update_watermark(const std::string& commit_record, std::int64_t watermark_sequence);
  void resign_if_isolated(Term& term, const AgentContacts& standby_contacts);
  std::vector<std::string> select_peer_urls(const std::vector<ElectionMember>& members) const;
  void fetch_credentials(std::int64_t revision);

  ReplicaContext& context_;
  TermManager& terms_;
  IsolationMonitor isolation_monitor_;
  std::string leader_name_;
  std::int64_t credentials_revision_ = 0;
  bool is_fetching_credentials_ = false;
  std::atomic<Time> last_tick_time_ = get_monotonic_time();
  Election election_;  // declared last, because its thread uses the other members
};

}  // namespace slicewatch
