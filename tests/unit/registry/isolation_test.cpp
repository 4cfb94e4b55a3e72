#include "registry/election/isolation.h"

#include "tests/support/scheduler_test.h"

namespace slicewatch {
namespace {

class IsolationTest : public SchedulerTest {
 protected:
  IsolationTest() {
    for (const char* name : {"a", "b", "c"}) add_slice(name);
  }

  // Returns the time until the leader resigns while `host_ids` contact a standby, or `duration` if it does not resign.
  Millis run_with_contacts(const std::vector<std::string>& host_ids, Millis duration) {
    const Time start = fleet.get_time();
    while (fleet.get_time() < start + duration &&
           !monitor.update_isolation(fleet.get_state().get_fleet(), {host_ids.size(), host_ids}, 1s, fleet.get_time()))
      fleet.advance_time(250ms);
    return fleet.get_time() - start;
  }

  IsolationMonitor monitor;
};

TEST_F(IsolationTest, LeaderResignsWhenAllHostsReachOnlyStandby) {
  const std::vector all_host_ids(std::from_range, std::exchange(fleet.heartbeating_hosts, {}));
  EXPECT_EQ(run_with_contacts(all_host_ids, 20s), 4500ms);
}

TEST_F(IsolationTest, MinorityIsNotMarkedDeadWhileItReachesStandby) {
  for (const char* host_id : {"a0", "a1", "b0"}) fleet.heartbeating_hosts.erase(host_id);
  EXPECT_EQ(run_with_contacts({"a0", "a1"}, 20s), 20s);
  EXPECT_EQ(fleet.get_host_state("a0"), "silent");
  EXPECT_EQ(fleet.get_host_state("b0"), "dead");
  fleet.advance_time(1s);
  EXPECT_EQ(fleet.get_host_state("a0"), "dead");
}

TEST_F(IsolationTest, ReconnectingOrUnknownHostsDoNotCauseResignation) {
  const std::vector all_host_ids(std::from_range, std::exchange(fleet.heartbeating_hosts, {}));
  EXPECT_EQ(run_with_contacts({"x", "y", "z"}, 4s), 4s);
  for (const std::string& host_id : all_host_ids) {
    EXPECT_EQ(run_with_contacts(all_host_ids, 2s), 2s);
    fleet.heartbeating_hosts.insert(host_id);
  }
}

}  // namespace
}  // namespace slicewatch
