// Tests the behavior of large fleets: heartbeat interval scaling, incremental paging and indexed selectors.

#include "tests/support/scheduler_test.h"

namespace slicewatch {
namespace {

class ScaleTest : public SchedulerTest {
 protected:
  void add_slices(int begin_index, int end_index) {
    for (int index = begin_index; index < end_index; ++index)
      add_slice(fmt::format("s{:02}-", index), kTwoHostV4, {{"odd", index % 2 == 0 ? "no" : "yes"}});
    fleet.run_tick();
  }
};

TEST_F(ScaleTest, DeadlinesScaleWithIntervalAndShrinkOnlyAfterAgentsAreUpdated) {
  fleet.config.max_heartbeats_per_second = 8;
  fleet.restart_registry();
  add_slices(0, 2);
  EXPECT_EQ(fleet->get_scaled_interval(), std::nullopt);
  add_slices(2, 5);
  EXPECT_EQ(fleet->get_scaled_interval(), 1500ms);
  fleet.run_tick();
  fleet.heartbeating_hosts.erase("s00-0");
  fleet.advance_time(4250ms);
  EXPECT_EQ(fleet.get_host_state("s00-0"), "alive");
  fleet.advance_time(250ms);
  EXPECT_EQ(fleet.get_host_state("s00-0"), "silent");
  fleet.advance_time(10500ms);
  EXPECT_EQ(fleet.get_host_state("s00-0"), "dead");

  for (const char* host_id : {"s02-0", "s02-1", "s03-0", "s03-1", "s04-0", "s04-1"}) fleet->forget_host(host_id);
  fleet.heartbeating_hosts.erase("s01-0");
  fleet.advance_time(2s);
  EXPECT_EQ(fleet->get_scaled_interval(), std::nullopt);
  EXPECT_EQ(fleet.get_host_state("s01-0"), "alive");
  fleet.advance_time(3s);
  EXPECT_EQ(fleet->get_scaled_timeouts().silent_after, 1500ms);
}

TEST_F(ScaleTest, DeadHostsDoNotScaleIntervalAndStallExpiresNoReservation) {
  fleet.config.max_heartbeats_per_second = 4;
  fleet.restart_registry();
  add_slices(0, 5);
  put_reservation("job", R"("type":"v4-16","ttl_seconds":2)");
  fleet.run_tick(3s);
  EXPECT_EQ(format_reservation("job"), "held: s00-");
  fleet.heartbeating_hosts = {"s00-0"};
  fleet.advance_time(70s);
  EXPECT_EQ(fleet->get_scaled_interval(), std::nullopt);
}

TEST_F(ScaleTest, IncrementalScanReturnsSamePageAsSingleScan) {
  add_slices(0, 20);
  const Filter filter{.selector = Selector::parse("odd=yes")};
  for (const std::size_t limit : {1, 4, 10, 11}) {
    const auto expected = fleet->get_slices().list_slices(filter, std::nullopt, {.limit = limit});
    for (const std::size_t scan_limit : {1, 2, 7}) {
      PartialPage<SharedVerdict> page;
      do
        page = fleet->get_slices().list_slices(filter, std::nullopt, {.limit = limit, .max_scanned_count = scan_limit},
                                               "", page);
      while (page.is_unfinished);
      EXPECT_EQ(page.items, expected.items);
      EXPECT_EQ(page.next_cursor, expected.next_cursor);
    }
  }
}

// Selectors that match few hosts and selectors that match many use different code paths.
TEST_F(ScaleTest, SelectorsMatchCorrectlyWithUniqueLabelPerHost) {
  for (int index = 0; index < 3000; ++index) {
    const std::string name = fmt::format("g{:04}-", index);
    add_slice(name, kGpuHost, {{"name", name + '0'}, {"half", index < 1500 ? "a" : "b"}});
  }
  fleet.run_tick();
  const auto count_matches = [&](const char* selector) {
    const Filter filter{.selector = Selector::parse(selector)};
    const PageRequest page{.after = "g0005-0", .limit = 5000};
    return std::tuple(fleet->get_slices().count_slices(filter).count_all(),
                      fleet->get_slices().list_slices(filter, std::nullopt, {"g0005~", page.limit}).items.size(),
                      fleet->list_hosts(filter, std::nullopt, "", page).items.size());
  };
  EXPECT_EQ(count_matches("name!=g2000-0"), std::tuple(2999, 2993, 2993));
  EXPECT_EQ(count_matches("name in (g0001-0,g2000-0)"), std::tuple(2, 1, 1));

  kill_host("g0009-0");
  EXPECT_THAT(fleet->list_hosts({}, HostState::kDead, "", {}).items, testing::SizeIs(1));
  fleet.send_heartbeat("g0009-0");
  fleet.heartbeating_hosts.insert("g0009-0");
  EXPECT_THAT(fleet->list_hosts({}, HostState::kDead, "", {}).items, IsEmpty());

  EXPECT_EQ(put_request("one", R"("bundles":[{"gpus":1}],"selectors":["name=g2900-0"])"), "g2900-0:1");
  EXPECT_EQ(put_request("packed", R"("bundles":[{"gpus":3},{"gpus":2}],"selectors":["half=b","half=b"])"),
            "g1500-0:2 g2900-0:3");
  EXPECT_EQ(put_reservation("mine", R"("type":"h100","selector":"name=g0700-0")"), "held: g0700-");
  EXPECT_EQ(put_reservation("late", R"("type":"h100","selector":"half=b")"), "held: g1501-");
  EXPECT_THAT(put_reservation("again", R"("type":"h100","selector":"name=g0700-0")"),
              testing::EndsWith("0 ready, 1 held by mine, 2999 not matching the selector"));
  EXPECT_THAT(put_reservation("large", R"("type":"h100","slices":1000,"selector":"half=b")"), StartsWith("held"));
  EXPECT_EQ(put_request("last", R"("bundles":[{"gpus":4}],"selectors":["half=b"])"), "g2502-0:4");
}

TEST_F(ScaleTest, BundleIsPlacedOnOnlyHostWithEnoughMemory) {
  for (int index = 0; index < 20; ++index) {
    Report host = make_host_report(fmt::format("g{:02}", index), std::to_string(index), 0, kGpuHost);
    host.memory_bytes = 1000 + index;
    fleet.put_report(host);
  }
  EXPECT_EQ(put_request("large", R"("bundles":[{"gpus":1,"memory_bytes":1019}])"), "g19:1");
}

TEST_F(ScaleTest, SelectorResultsTrackLabelAndHostChanges) {
  add_slices(0, 4);
  const auto count_odd_slices = [&] {
    return fleet.get_state()
        .get_fleet()
        .get_slices()
        .count_slices({.selector = Selector::parse("odd=yes")})
        .count_all();
  };
  EXPECT_EQ(count_odd_slices(), 2);
  fleet.put_report(make_host_report("s01-0", "s01-", 0));
  EXPECT_EQ(count_odd_slices(), 1);
  // The labels of a dead host are ignored once another host has its position.
  kill_host("s01-0");
  Report replacement = make_host_report("spare", "s01-", 0);
  replacement.labels.set("odd", "yes");
  fleet.put_report(replacement);
  EXPECT_EQ(count_odd_slices(), 2);
  fleet.put_report(make_host_report("s01-0", "s01-", 0));
  EXPECT_EQ(count_odd_slices(), 1);
  // The next host reuses the dense id of the forgotten host.
  fleet->forget_host("s03-0");
  fleet.put_report(make_host_report("other", "s00-", 0));
  EXPECT_EQ(count_odd_slices(), 1);
}

TEST_F(ScaleTest, HostLookupUsesCurrentHostname) {
  Report host = make_host_report("h", "a", 0);
  const auto count_hosts_named = [&](const char* name) {
    return fleet->list_hosts({}, std::nullopt, name, {}).items.size();
  };
  fleet.put_report(host);
  host.hostname = "renamed";
  fleet.put_report(host);
  host.host_id = "h2";
  fleet.put_report(host);
  EXPECT_EQ(count_hosts_named("h"), 0U);
  EXPECT_EQ(count_hosts_named("renamed"), 2U);
  fleet->forget_host("h");
  EXPECT_EQ(count_hosts_named("renamed"), 1U);
}

TEST_F(ScaleTest, QueuedHeartbeatUsesItsArrivalTime) {
  add_slices(0, 2);
  fleet.heartbeating_hosts = {"s01-0"};
  fleet.advance_time(1s);
  fleet->record_heartbeat("s00-0", "1", compute_sha256("key"), fleet.get_time() - 500ms);
  fleet->record_heartbeat("s01-0", "1", compute_sha256("key"), fleet.get_time() - 900ms);
  fleet.heartbeating_hosts.clear();
  fleet.advance_time(1s);
  EXPECT_EQ(fleet.get_host_state("s00-0"), "silent");
  EXPECT_EQ(fleet.get_host_state("s01-0"), "alive");
}

}  // namespace
}  // namespace slicewatch
