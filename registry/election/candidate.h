#pragma once

#include "registry/election/agent_contacts.h"
#include "registry/election/etcd_request.h"
#include "registry/store/leadership.h"
#include "registry/store/store.h"

namespace slicewatch {

struct ElectionMember {
  std::string hostname;
  std::string url;  // empty for the commands `restore` and `reset`
};

// The result of one election round.
struct ElectionView {
  SharedLeadership leadership;  // null unless this candidate is the leader
  std::optional<ElectionMember> leader;
  std::vector<ElectionMember> members;
  std::int64_t credentials_revision = 0;  // changes whenever a token or secret changes
  std::string commit_record;              // empty if there is none
  AgentContacts standby_contacts;         // of the other members: the highest count, and all listed hosts
};

// kWait campaigns only while there is no leader. kPreempt replaces the current leader.
enum class CampaignMode : std::uint8_t { kWait, kPreempt };

// The election state machine of one registry. It does no I/O and reads no clock: each method returns the next request
// for the caller to execute, or nullopt when the round is complete. A failed request ends the round.
//
// The candidate that creates the leader key leads until its etcd lease ends. That lease only decides when another
// candidate may campaign, because etcd can end a lease early, and a partitioned etcd member can renew an expired one.
// Therefore a leader serves only for a fixed validity period after a linearizable read of the key, and the next leader
// waits for that period before it serves. This requires only that clocks run at about the same rate.
class Candidate {
 public:
  using NextRequest = std::optional<EtcdRequest>;

  Candidate(const ElectionMember& member, Millis lease_ttl, CampaignMode mode = CampaignMode::kWait)
      : encoded_member_(member.hostname + ' ' + member.url), lease_ttl_(lease_ttl), mode_(mode) {}

  // Starts a round that renews the lease, campaigns if necessary, and extends the Leadership. A standby also publishes
  // `contacts`.
  NextRequest start_round(AgentContacts contacts, Time now);
  // Ends the Leadership and starts a round that lets another candidate take over immediately.
  NextRequest start_resignation(Time now);
  // `now` must be read after `response` has arrived. Throws StoreError if etcd has granted no lease.
  NextRequest handle_response(EtcdResponse response, Time now);
  // Call it after a complete round from `start_round`.
  ElectionView get_view() const;
  const SharedLeadership& get_leadership() const { return leadership_; }

 private:
  // Names the request that is in flight.
  enum class State : std::uint8_t {
    kClearingValidity,
    kRevokingLease,
    kRenewingLease,
    kCheckingFormat,
    kGrantingLease,
    kReadingControl,
    kJoining,
    kCampaigning,
    kRereadingControl,
    kPublishingContacts
  };

  NextRequest send_request(State state, EtcdRequest request);
  NextRequest resign_leadership(Time now);
  NextRequest revoke_lease();
  NextRequest replace_lease();
  NextRequest read_control(State state, Time now);
  NextRequest join_election();
  NextRequest campaign_for_leader(Time now);
  NextRequest finish_round(Time now);
  bool should_defer_campaign(Time now);
  void end_leadership();
  AgentContacts merge_standby_contacts() const;
  std::string get_member_key(const char* key_prefix) const { return fmt::format("{}{:x}", key_prefix, lease_id_); }
  Millis get_validity_period() const { return lease_ttl_ * 3 / 4; }

  std::string encoded_member_;
  Millis lease_ttl_;
  CampaignMode mode_;
  std::int64_t lease_id_ = 0;
  std::int64_t resigned_lease_id_ = 0;
  Millis previous_validity_period_{};  // of the previous leader
  std::optional<Time> leaderless_since_;
  SharedLeadership leadership_;

  // The current round.
  State state_ = State::kRenewingLease;
  bool is_resignation_round_ = false;
  AgentContacts contacts_;
  ControlSnapshot control_;
  Time control_request_time_;
};

}  // namespace slicewatch
