#include "registry/election/candidate.h"

#include "tests/support/checks.h"
#include "tests/support/fake_etcd.h"

namespace slicewatch {
namespace {

// With a lease TTL of 2 s, a leader serves for 1485 ms after each read, and the next leader waits for 1500 ms.
class CandidateTest : public testing::Test {
 protected:
  // Each response arrives `latency` after etcd has executed the request.
  void execute_requests(Candidate& candidate, Candidate::NextRequest request, Millis latency = 0ms) {
    while (request) {
      EtcdResponse response = etcd.execute_request(*request, now);
      now += latency;
      request = candidate.handle_response(std::move(response), now);
    }
  }

  SharedLeadership run_round(Candidate& candidate, const AgentContacts& contacts = {}) {
    execute_requests(candidate, candidate.start_round(contacts, now));
    return candidate.get_view().leadership;
  }

  Time now{1h};
  FakeEtcd etcd;
  Candidate first{{"first", "https://first"}, FakeEtcd::kLeaseTtl};
  Candidate second{{"second", "https://second"}, FakeEtcd::kLeaseTtl};
};

TEST_F(CandidateTest, FirstCandidateLeadsAndSecondStandsBy) {
  EXPECT_TRUE(run_round(first)->can_serve(now));
  EXPECT_EQ(run_round(second), nullptr);
  EXPECT_EQ(second.get_view().leader.value_or(ElectionMember()).url, "https://first");
  EXPECT_EQ(second.get_view().members.size(), 2U);
}

TEST_F(CandidateTest, ValidityPeriodStartsWhenReadIsSent) {
  const SharedLeadership leadership = run_round(first);
  execute_requests(first, first.start_round({}, now), 400ms);
  EXPECT_TRUE(leadership->can_serve(now - 400ms + 1484ms));
  EXPECT_FALSE(leadership->can_serve(now - 400ms + 1485ms));
}

TEST_F(CandidateTest, NewLeaderWaitsForPreviousValidityPeriodAfterEarlyLeaseExpiry) {
  const SharedLeadership old_leadership = run_round(first);
  etcd.revoke_lease(etcd.get_leader(now).lease_id);
  EXPECT_EQ(run_round(second)->get_serving_start(), now + 1500ms);
  EXPECT_FALSE(old_leadership->can_serve(now + 1500ms));
  EXPECT_EQ(run_round(first), nullptr);
  EXPECT_TRUE(old_leadership->has_ended());
}

TEST_F(CandidateTest, ResignationLetsNextLeaderServeImmediately) {
  const SharedLeadership old_leadership = run_round(first);
  execute_requests(first, first.start_resignation(now));
  EXPECT_TRUE(old_leadership->has_ended());
  EXPECT_TRUE(run_round(second)->can_serve(now));
}

TEST_F(CandidateTest, ResignationBeforeServingStartDoesNotShortenWait) {
  run_round(first);
  Candidate preempting({"restore"}, FakeEtcd::kLeaseTtl, CampaignMode::kPreempt);
  ASSERT_NE(run_round(preempting), nullptr);
  execute_requests(preempting, preempting.start_resignation(now));
  EXPECT_EQ(run_round(second)->get_serving_start(), now + 1500ms);
}

TEST_F(CandidateTest, DefersForOneLeaseTtlToMemberWithMoreAgentContacts) {
  const SharedLeadership leadership = run_round(first);
  const AgentContacts contacts{1, {"a0"}};
  run_round(second, contacts);
  leadership->end();
  EXPECT_EQ(run_round(first), nullptr);
  now += 1999ms;
  EXPECT_EQ(run_round(first), nullptr);
  now += 1ms;
  EXPECT_NE(run_round(first), nullptr);
}

}  // namespace
}  // namespace slicewatch
