#include "model/limits.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/virtual_fleet.h"

namespace slicewatch {
namespace {

class FleetTest : public testing::Test {
 protected:
  FleetTest() {
    fleet.put_report(make_host_report("a0", "a", 0));
    fleet.put_report(make_host_report("a1", "a", 1));
    fleet.run_tick();
  }

  void add_hosts(int count) {
    for (int i = 0; i < count; ++i)
      fleet.put_report(make_host_report(fmt::format("x{}", i), fmt::format("x{}", i / 2), i % 2));
    fleet.run_tick();
  }

  VirtualFleet fleet;
};

TEST_F(FleetTest, HostBecomesSilentDeadAndForgottenAtItsDeadlines) {
  fleet.heartbeating_hosts.erase("a1");
  const Time last_heartbeat_time = fleet.get_time();
  fleet.advance_time(1499ms);
  EXPECT_EQ(fleet.find_slice("a")->state, SliceState::kReady);
  fleet.advance_time(1ms);
  EXPECT_THAT(get_reason_codes(*fleet.find_slice("a")), ElementsAre("silent_host 1"));
  fleet.advance_time(3499ms);
  EXPECT_EQ(fleet.get_host_state("a1"), "silent");
  fleet.advance_time(1ms);
  ASSERT_THAT(get_reason_codes(*fleet.find_slice("a")), ElementsAre("dead_host 1"));
  EXPECT_EQ(fleet.find_slice("a")->reasons[0].since, last_heartbeat_time);

  fleet.heartbeating_hosts.clear();
  fleet.advance_time(24h - 1s, 1s);
  EXPECT_EQ(fleet.get_host_state("a1"), "dead");
  fleet.advance_time(1s);
  EXPECT_THAT(get_reason_codes(*fleet.find_slice("a")), ElementsAre("dead_host 0", "missing_worker 1"));
  fleet.advance_time(6s);
  EXPECT_EQ(fleet.find_slice("a"), nullptr);
  EXPECT_EQ(fleet.count_stored_records(), 0);
}

TEST_F(FleetTest, PreemptedHostIsForgottenAfterOneHour) {
  Report report = make_host_report("a1", "a", 1);
  report.maintenance = Maintenance::kPreempted;
  fleet.put_report(report);
  fleet.heartbeating_hosts.clear();
  fleet.advance_time(10s);
  fleet.restart_registry();
  fleet.advance_time(1h, 1s);
  EXPECT_EQ(fleet.get_host_state("a0"), "dead");
  EXPECT_EQ(fleet.get_host_state("a1"), "forgotten");
}

TEST_F(FleetTest, OnlyHeartbeatWithStoredRevisionRestoresDeadHost) {
  fleet.heartbeating_hosts.erase("a1");
  fleet.advance_time(6s);
  EXPECT_EQ(fleet.send_heartbeat("unknown-host"), Fleet::HeartbeatResult::kUnknownHost);
  EXPECT_EQ(fleet.send_heartbeat("a1", "key", "2"), Fleet::HeartbeatResult::kSendReport);
  EXPECT_EQ(fleet.get_host_state("a1"), "dead");
  EXPECT_EQ(fleet.send_heartbeat("a1"), Fleet::HeartbeatResult::kAccepted);
  EXPECT_EQ(fleet.find_slice("a")->state, SliceState::kReady);
}

TEST_F(FleetTest, HeartbeatIsNotAcknowledgedBeforeReportIsStored) {
  fleet.put_report(make_host_report("b0", "b", 0));
  const WriteBatch older_batch = fleet.get_state().take_pending_writes(fleet.get_time());
  fleet.put_report(make_host_report("b0", "b", 1));
  fleet->acknowledge_commit(older_batch);
  EXPECT_EQ(fleet.send_heartbeat("b0"), Fleet::HeartbeatResult::kSendReport);
  fleet.run_tick();
  EXPECT_EQ(fleet.send_heartbeat("b0"), Fleet::HeartbeatResult::kAccepted);
}

TEST_F(FleetTest, HostIdIsBoundToItsKeyUntilHostIsDead) {
  fleet.heartbeating_hosts.erase("a1");
  fleet.advance_time(2s);
  EXPECT_EQ(fleet.put_report(make_host_report("a1", "b", 0), "clone"), Fleet::PutReportResult::kWrongKey);
  EXPECT_EQ(fleet.send_heartbeat("a1", "clone"), Fleet::HeartbeatResult::kWrongKey);
  fleet.advance_time(4s);
  EXPECT_EQ(fleet.send_heartbeat("a1", "clone"), Fleet::HeartbeatResult::kSendReport);
  EXPECT_EQ(fleet.put_report(make_host_report("a1", "a", 1), "clone"), Fleet::PutReportResult::kRebound);
  EXPECT_EQ(fleet.send_heartbeat("a1"), Fleet::HeartbeatResult::kWrongKey);
}

TEST_F(FleetTest, HeartbeatsBriefSilenceRestartsAndRepeatedReportsCauseNoWrites) {
  const std::size_t initial_write_count = fleet.write_count;
  fleet.advance_time(10s);
  EXPECT_EQ(fleet.put_report(make_host_report("a1", "a", 1)), Fleet::PutReportResult::kAlreadyStored);
  fleet.restart_registry();
  fleet.advance_time(3s);
  fleet.heartbeating_hosts = {"a0", "a1"};
  fleet.advance_time(1s);
  EXPECT_EQ(fleet.find_slice("a")->state, SliceState::kReady);
  EXPECT_EQ(fleet.write_count, initial_write_count);
}

TEST_F(FleetTest, RestartKeepsHostsSilentDuringGracePeriod) {
  fleet.restart_registry();
  EXPECT_THAT(get_reason_codes(*fleet.find_slice("a")), ElementsAre("silent_host 0", "silent_host 1"));
  EXPECT_EQ(fleet.send_heartbeat("a0"), Fleet::HeartbeatResult::kAccepted);
  fleet.advance_time(59s);
  EXPECT_EQ(fleet.get_host_state("a0"), "dead");
  EXPECT_EQ(fleet.get_host_state("a1"), "silent");
  fleet.advance_time(1s);
  EXPECT_EQ(fleet.get_host_state("a1"), "dead");
}

TEST_F(FleetTest, RestartPreservesDeadHostsAndSinceTimes) {
  fleet.put_report(make_host_report("b0", "b", 0));
  fleet.heartbeating_hosts.erase("a1");
  fleet.advance_time(10s);
  const SharedVerdict slice_a = fleet.find_slice("a");
  const SharedVerdict slice_b = fleet.find_slice("b");
  fleet.restart_registry();
  fleet.run_tick();
  EXPECT_THAT(get_reason_codes(*fleet.find_slice("a")), ElementsAre("dead_host 1", "silent_host 0"));
  EXPECT_EQ(fleet.find_slice("a")->since, slice_a->since);
  EXPECT_EQ(fleet.find_slice("a")->reasons[0].since, slice_a->reasons[0].since);
  EXPECT_EQ(fleet.find_slice("b")->reasons[0].since, slice_b->reasons[0].since);
}

TEST_F(FleetTest, ChangedIntervalRequiresNewReport) {
  fleet.config.liveness.interval = 100ms;
  fleet.restart_registry();
  EXPECT_EQ(fleet.send_heartbeat("a0"), Fleet::HeartbeatResult::kSendReport);
  EXPECT_EQ(fleet.get_host_state("a0"), "alive");
  fleet.put_report(make_host_report("a0", "a", 0));
  fleet.run_tick();
  EXPECT_EQ(fleet.send_heartbeat("a0"), Fleet::HeartbeatResult::kAccepted);
}

TEST_F(FleetTest, RegistryStallDoesNotMarkHostsDead) {
  fleet.heartbeating_hosts.clear();
  fleet.run_tick(2min);
  EXPECT_EQ(fleet.find_slice("a")->state, SliceState::kUncertain);
  fleet.advance_time(59s);
  EXPECT_EQ(fleet.get_host_state("a0"), "silent");
  fleet.advance_time(1s);
  EXPECT_EQ(fleet.get_host_state("a0"), "dead");
}

TEST_F(FleetTest, MajoritySilenceInLargeFleetStartsGracePeriod) {
  add_hosts(98);
  for (int i = 0; i < 51; ++i) fleet.heartbeating_hosts.erase(fmt::format("x{}", i));
  fleet.advance_time(10s);
  fleet.heartbeating_hosts.erase("a0");
  fleet.advance_time(50s);
  EXPECT_EQ(fleet.get_host_state("x0"), "silent");
  EXPECT_EQ(fleet.get_host_state("a0"), "dead");
  fleet.advance_time(2s);
  EXPECT_EQ(fleet.get_host_state("x0"), "dead");
}

TEST_F(FleetTest, SilenceOfHalfOrOfSmallFleetStartsNoGracePeriod) {
  add_hosts(98);
  for (int i = 0; i < 50; ++i) fleet.heartbeating_hosts.erase(fmt::format("x{}", i));
  fleet.advance_time(5s);
  EXPECT_EQ(fleet.get_host_state("x0"), "dead");
  fleet.heartbeating_hosts.clear();
  fleet.advance_time(5s);
  EXPECT_EQ(fleet.get_host_state("a0"), "dead");
}

TEST_F(FleetTest, HostLimitsRejectOnlyNewHosts) {
  fleet.config.max_hosts = kMaxHostsPerSlice + 3;
  fleet.restart_registry();
  Report report = make_host_report("", "big", 0, {"cpu-1", std::nullopt, 1, 0, false});
  for (int i = 0; i <= kMaxHostsPerSlice; ++i) {
    report.host_id = std::to_string(i);
    ASSERT_EQ(fleet.put_report(report),
              i < kMaxHostsPerSlice ? Fleet::PutReportResult::kAccepted : Fleet::PutReportResult::kSliceFull);
  }
  report.host_id = "0";
  EXPECT_EQ(fleet.put_report(report), Fleet::PutReportResult::kAccepted);
  EXPECT_EQ(fleet.put_report(make_host_report("b0", "b", 0)), Fleet::PutReportResult::kAccepted);
  EXPECT_EQ(fleet.put_report(make_host_report("b1", "b", 1)), Fleet::PutReportResult::kFleetFull);
}

TEST_F(FleetTest, ConfiguredSliceWithoutHostsPersistsUntilOverrideIsRemoved) {
  const std::string id = fleet.find_slice("a")->id;
  fleet.config.slice_overrides[id] = {.name = "a", .scope = "p/z", .alias = "mine", .host_count = 4};
  fleet->set_config(fleet.config, fleet.get_time());
  EXPECT_EQ(fleet.find_slice("mine")->shape.pod_type, "v4-32");
  EXPECT_EQ(fleet.find_slice("a")->id, id);
  fleet.heartbeating_hosts.clear();
  fleet->forget_host("a0");
  fleet->forget_host("a1");
  fleet.run_tick();
  fleet.restart_registry();
  EXPECT_THAT(get_reason_codes(*fleet.find_slice("mine")),
              ElementsAre("missing_worker 0", "missing_worker 1", "missing_worker 2", "missing_worker 3"));
  EXPECT_EQ(fleet->get_slices().count_slices({.type = parse_accelerator_type("v4-32")}).count_all(), 1);
  EXPECT_EQ(fleet->get_slices().count_slices({.selector = Selector::parse("a=b")}).count_all(), 0);
  fleet->set_config({}, fleet.get_time());
  fleet.run_tick();
  EXPECT_EQ(fleet.find_slice("a"), nullptr);
  EXPECT_EQ(fleet.count_stored_records(), 0);
}

TEST_F(FleetTest, ShorterIntervalDoesNotMarkHostsOnOldIntervalDead) {
  fleet.heartbeating_hosts.clear();
  fleet->set_config({{.interval = 100ms, .silent_after = 400ms, .dead_after = 450ms}}, fleet.get_time() + 1ms);
  fleet.advance_time(1s);
  EXPECT_EQ(fleet.get_host_state("a0"), "silent");
}

TEST_F(FleetTest, PagingContinuesAfterCursorHostIsForgotten) {
  add_hosts(3);
  const auto first_page = fleet->list_hosts({}, std::nullopt, "", {.limit = 3});
  ASSERT_EQ(first_page.next_cursor, "x0");
  fleet->forget_host("x0");
  const auto second_page = fleet->list_hosts({}, std::nullopt, "", {.after = *first_page.next_cursor, .limit = 2});
  EXPECT_EQ(second_page.items.at(0).report->host_id, "x1");
  EXPECT_EQ(second_page.next_cursor, std::nullopt);
}

}  // namespace
}  // namespace slicewatch
