#include "registry/election/candidate.h"

#include <utility>

namespace slicewatch {
namespace {

using etcd_request::Transaction;

ElectionMember decode_member(std::string_view text) {
  return {std::string(text.substr(0, text.rfind(' '))), std::string(get_last_segment(text, ' '))};
}

}  // namespace

Candidate::NextRequest Candidate::start_round(AgentContacts contacts, Time now) {
  is_resignation_round_ = false;
  contacts_ = std::move(contacts);
  // The registry has stepped down, or etcd has rejected one of its writes.
  if (leadership_ && leadership_->has_ended()) return resign_leadership(now);
  return lease_id_ == 0 ? replace_lease() : send_request(State::kRenewingLease, etcd_request::RenewLease{lease_id_});
}

Candidate::NextRequest Candidate::start_resignation(Time now) {
  is_resignation_round_ = true;
  return resign_leadership(now);
}

Candidate::NextRequest Candidate::handle_response(EtcdResponse response, Time now) {
  switch (state_) {
    case State::kClearingValidity:
      return revoke_lease();
    case State::kRevokingLease:
      return is_resignation_round_ ? std::nullopt : replace_lease();
    case State::kRenewingLease:
      return response.lease_id == 0 ? replace_lease() : read_control(State::kReadingControl, now);
    case State::kCheckingFormat:
      return send_request(State::kGrantingLease, etcd_request::GrantLease{});
    case State::kGrantingLease:
      lease_id_ = response.lease_id;
      if (lease_id_ == 0) throw StoreError("etcd's response to a lease request has no lease id");
      return read_control(State::kReadingControl, now);
    case State::kReadingControl:
      control_ = std::move(response.control);
      if (NextRequest request = join_election()) return request;
      if (NextRequest request = campaign_for_leader(now)) return request;
      return finish_round(now);
    case State::kJoining:
      if (NextRequest request = campaign_for_leader(now)) return request;
      return read_control(State::kRereadingControl, now);
    case State::kCampaigning:
      return read_control(State::kRereadingControl, now);
    case State::kRereadingControl:
      control_ = std::move(response.control);
      return finish_round(now);
    case State::kPublishingContacts:
      return std::nullopt;
  }
  std::unreachable();
}

Candidate::NextRequest Candidate::send_request(State state, EtcdRequest request) {
  state_ = state;
  return request;
}

Candidate::NextRequest Candidate::resign_leadership(Time now) {
  const SharedLeadership leadership = leadership_;
  end_leadership();
  // If a request below fails, the lease expires instead.
  resigned_lease_id_ = std::exchange(lease_id_, 0);
  if (!leadership || now < leadership->get_serving_start()) return revoke_lease();
  // Neither this leader nor the previous leader is serving, so the next leader need not wait.
  return send_request(State::kClearingValidity,
                      Transaction{{{etcd_key::kLeader, leadership->get_term()}}, {{etcd_key::kLeaseValidity, "0"}}});
}

Candidate::NextRequest Candidate::revoke_lease() {
  // A candidate that had a Leadership also had a lease, so only a resignation round can end here.
  if (resigned_lease_id_ == 0) return std::nullopt;
  return send_request(State::kRevokingLease, etcd_request::RevokeLease{resigned_lease_id_});
}

Candidate::NextRequest Candidate::replace_lease() {
  end_leadership();
  lease_id_ = 0;
  // The read fails if the keys have a newer format, before anything is written.
  return send_request(State::kCheckingFormat, etcd_request::ReadControl{});
}

Candidate::NextRequest Candidate::read_control(State state, Time now) {
  control_request_time_ = now;
  return send_request(state, etcd_request::ReadControl{});
}

// Returns nullopt if no member key needs to be written.
Candidate::NextRequest Candidate::join_election() {
  const std::string key = get_member_key(etcd_key::kMembersPrefix);
  if (mode_ == CampaignMode::kPreempt || control_.entries.contains(key)) return std::nullopt;
  return send_request(State::kJoining, Transaction{.writes = {{key, encoded_member_, lease_id_}}});
}

// Returns nullopt if this candidate is already the leader, or must not campaign yet.
Candidate::NextRequest Candidate::campaign_for_leader(Time now) {
  if (mode_ == CampaignMode::kWait && should_defer_campaign(now)) return std::nullopt;
  if (control_[etcd_key::kLeader].lease_id == lease_id_) return std::nullopt;
  const std::string& validity = control_[etcd_key::kLeaseValidity].value;
  previous_validity_period_ = Millis(is_number(validity) && validity.size() < 9 ? std::stoi(validity) : 0);
  Transaction transaction{.writes = {{etcd_key::kLeader, encoded_member_, lease_id_},
                                     {etcd_key::kLeaseValidity, std::to_string(get_validity_period().count())},
                                     {etcd_key::kSequence, "0"},
                                     {etcd_key::kFormat, std::to_string(kStoreFormat)}}};
  for (const char* key : {etcd_key::kLeader, etcd_key::kLeaseValidity, etcd_key::kFormat})
    transaction.required_revisions[key] = control_[key].revision;
  return send_request(State::kCampaigning, std::move(transaction));
}

// While there is no leader, a member with over twice as many agent contacts gets one lease TTL to campaign first.
bool Candidate::should_defer_campaign(Time now) {
  if (control_[etcd_key::kLeader].revision != 0) {
    leaderless_since_.reset();
    return true;
  }
  if (!leaderless_since_) leaderless_since_ = now;
  return now - *leaderless_since_ < lease_ttl_ && merge_standby_contacts().host_count > 2 * contacts_.host_count;
}

// Updates the Leadership from `control_`, and publishes the agent contacts if they have changed.
Candidate::NextRequest Candidate::finish_round(Time now) {
  const EtcdClient::Entry& leader = control_[etcd_key::kLeader];
  if (leadership_ && leadership_->get_term() != leader.revision) end_leadership();
  if (!leadership_ && leader.lease_id == lease_id_)
    leadership_ = std::make_shared<Leadership>(leader.revision, now + previous_validity_period_);
  // 1% less than the next leader waits, to allow for clock drift.
  if (leadership_) leadership_->extend_lease(control_request_time_ + get_validity_period() * 99 / 100);

  const std::string key = get_member_key(etcd_key::kContactsPrefix);
  const std::string value = leadership_ ? "" : contacts_.encode();
  if (value == control_[key].value) return std::nullopt;
  return send_request(State::kPublishingContacts,
                      Transaction{.writes = {{key, value.empty() ? std::nullopt : std::optional(value), lease_id_}}});
}

void Candidate::end_leadership() {
  if (leadership_) std::exchange(leadership_, nullptr)->end();
}

AgentContacts Candidate::merge_standby_contacts() const {
  AgentContacts merged;
  for (const auto& [key, entry] : control_.entries) {
    if (!key.starts_with(etcd_key::kContactsPrefix) || entry.lease_id == lease_id_) continue;
    const AgentContacts contacts = AgentContacts::decode(entry.value);
    merged.host_count = std::max(merged.host_count, contacts.host_count);
    merged.host_ids.append_range(contacts.host_ids);
  }
  std::ranges::sort(merged.host_ids);
  merged.host_ids.erase(std::ranges::unique(merged.host_ids).begin(), merged.host_ids.end());
  return merged;
}

ElectionView Candidate::get_view() const {
  ElectionView view{.leadership = leadership_,
                    .credentials_revision = control_[etcd_key::kCredentials].revision,
                    .commit_record = control_[etcd_key::kCommit].value,
                    .standby_contacts = merge_standby_contacts()};
  for (const auto& [key, entry] : control_.entries) {
    if (key == etcd_key::kLeader) view.leader = decode_member(entry.value);
    if (key.starts_with(etcd_key::kMembersPrefix)) view.members.push_back(decode_member(entry.value));
  }
  return view;
}

}  // namespace slicewatch
