#pragma once

#include <expected>
#include <thread>

#include "registry/election/candidate.h"

namespace slicewatch {

// Executes `request`, and then each further request of `candidate`, until the round is complete. Throws StoreError.
void run_election_round(Candidate& candidate, Candidate::NextRequest request, EtcdClient& etcd);

struct ElectionError {
  std::string message;
  bool is_fatal = false;  // a retry cannot succeed
};
using ElectionUpdate = std::expected<ElectionView, ElectionError>;

// Runs the rounds of a Candidate on a dedicated thread, so that a busy registry keeps its lease. The destructor
// resigns.
class Election {
 public:
  // Called on the election thread.
  struct Callbacks {
    std::function<void(const ElectionUpdate&)> on_update;
    // While this returns false, no round runs, so the lease expires.
    std::function<bool()> is_healthy = [] { return true; };
    std::function<AgentContacts()> get_contacts = [] { return AgentContacts(); };
  };

  Election(EtcdClient etcd, const ElectionMember& member, CampaignMode mode, Callbacks callbacks);

 private:
  void run_rounds(const std::stop_token& stop);
  ElectionUpdate run_round();

  EtcdClient etcd_;
  Candidate candidate_;
  Callbacks callbacks_;
  std::jthread thread_;
};

}  // namespace slicewatch
