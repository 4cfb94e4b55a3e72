#include "protocol/event_json.h"
#include "registry/api/registry_metrics.h"
#include "tests/support/scheduler_test.h"

namespace slicewatch {
namespace {

class HistoryTest : public SchedulerTest {
 protected:
  // Returns the events since the previous call that match `filter`, as "type: message".
  std::vector<std::string> take_new_events(const EventFilter& filter = {}) {
    fleet.run_tick(0ms);
    std::vector<std::string> lines;
    for (const EventBatch& batch : fleet.get_state().get_history().make_snapshot(last_read_sequence_).batches) {
      for (const Event& event : *batch) {
        if (event.sequence > last_read_sequence_ && filter.matches(event))
          lines.push_back(fmt::format("{}: {}", event.get_type(), event.message));
      }
    }
    last_read_sequence_ = fleet.get_state().get_history().get_last_sequence();
    return lines;
  }

  std::string render_metrics() {
    RegistryState& state = fleet.get_state();
    return snapshot_metrics(state, 0, fleet.get_time())();
  }

 private:
  std::int64_t last_read_sequence_ = 0;
};

TEST_F(HistoryTest, EachChangeEmitsEventWithItsReason) {
  add_slice("a");
  take_new_events();
  put_reservation("job", R"("type":"v4","ttl_seconds":6)");
  kill_host("a1");
  fleet.advance_time(1s);
  EXPECT_THAT(take_new_events(),
              ElementsAre("reservation_held: ann has a with fence 1", "slice_in_use: the slice is reserved by job",
                          "host_silent: no heartbeat", "slice_uncertain: worker 1 (a1) is silent (and 1 more)",
                          "host_dead: no heartbeat", "slice_broken: worker 1 (a1) is dead (and 1 more)",
                          "reservation_degraded: a: worker 1 (a1) is dead",
                          "reservation_lapsed: the lease was not renewed within 6s"));
  Report changed_host = make_host_report("a1", "a", 1);
  changed_host.chips.pop_back();
  fleet.put_report(changed_host, "another key");
  fleet.get_state().cordon_host("a1", std::make_shared<const Cordon>(Cordon{"a1", "fan"}), "root");
  fleet->forget_host("a1");
  EXPECT_THAT(take_new_events({.host = "a1"}),
              ElementsAre("host_alive: heartbeats resumed, chip 0000:00:07.0 is missing", StartsWith("host_rebound"),
                          "cordon_set: by root: fan", "host_forgotten: it was alive"));
}

TEST_F(HistoryTest, JobStartEmitsOneEventPerSlice) {
  add_slice("a", kFourHostV6e);
  take_new_events();
  for (int worker = 0; worker < 4; ++worker) {
    Report host = make_host_report(fmt::format("a{}", worker), "a", worker, kFourHostV6e);
    host.chips[0].use = ChipUse::kBusy;
    fleet.put_report(host);
    fleet.run_tick();
  }
  EXPECT_THAT(take_new_events(), ElementsAre(StartsWith("slice_in_use")));
}

TEST_F(HistoryTest, RestartEmitsEventsOnlyForSlicesThatDoNotRecover) {
  for (const char* name : {"a", "b"}) add_slice(name);
  put_reservation("job");
  take_new_events();
  restart_registry();
  fleet.heartbeating_hosts.erase("b1");
  fleet.advance_time(2s);
  EXPECT_THAT(take_new_events(),
              ElementsAre("registry_started: restored 4 hosts", "slice_uncertain: worker 1 (b1) is silent"));
}

TEST_F(HistoryTest, PrunesExpiredEventsAndNeverReusesSequenceNumbers) {
  fleet.config.max_history_age = 1min;
  restart_registry();
  add_slice("a");
  fleet.advance_time(59s);
  const std::int64_t last_sequence = fleet.get_state().get_history().get_last_sequence();
  EXPECT_EQ(fleet.get_state().get_history().get_pruned_sequence(), 0);
  fleet.advance_time(2s);
  restart_registry();
  fleet.run_tick();
  EXPECT_EQ(fleet.get_state().get_history().get_pruned_sequence(), last_sequence);
  EXPECT_EQ(fleet.get_state().get_history().get_last_sequence(), last_sequence + 1);
}

TEST_F(HistoryTest, RestartWithWrongClockExpiresNeitherEventsNorDeadHosts) {
  add_slice("a");
  kill_host("a1");
  for (const auto clock_step : {24h * 40, 0h, -24h * 40}) {
    fleet.wall_offset.offset += clock_step;
    restart_registry();
    fleet.advance_time(2s);
    EXPECT_EQ(fleet.get_state().get_history().get_pruned_sequence(), 0);
    EXPECT_EQ(fleet.get_host_state("a1"), "dead");
  }
}

TEST_F(HistoryTest, AgesAccumulateAcrossRestarts) {
  fleet.config.max_history_age = fleet.config.liveness.forget_after = 5min;
  restart_registry();
  add_slice("a");
  kill_host("a1");
  for (int restart_index = 0; restart_index < 3; ++restart_index) {
    EXPECT_EQ(fleet.get_state().get_history().get_pruned_sequence(), 0);
    EXPECT_EQ(fleet.get_host_state("a1"), "dead");
    fleet.advance_time(2min, 500ms);
    add_slice(fmt::format("b{}", restart_index));
    restart_registry();
  }
  EXPECT_GT(fleet.get_state().get_history().get_pruned_sequence(), 0);
  EXPECT_EQ(fleet.get_host_state("a1"), "forgotten");
}

TEST_F(HistoryTest, BrokenSliceEventAlwaysIncludesTheFault) {
  add_slice("a");
  kill_host("a1");
  take_new_events();
  fleet.get_state().cordon_slice(fleet.find_slice("a")->id, std::make_shared<const Cordon>(Cordon{"a", "", "ann"}));
  EXPECT_THAT(take_new_events({{"slice"}}),
              ElementsAre("slice_broken: worker 1 (a1) is dead; also, the slice is cordoned by ann"));
}

TEST_F(HistoryTest, TimelineAndMetricsReportSameDurations) {
  add_slice("a");
  fleet.run_tick(0ms);
  for (const int worker : {1, 0, 1}) {
    Report host = make_host_report(fmt::format("a{}", worker), "a", worker);
    fleet.advance_time(30s);
    host.chips[0].health = Health::kFailed;
    fleet.put_report(host);
    fleet.run_tick(0ms);
    fleet.advance_time(10s);
    add_slice("a");
    fleet.run_tick(0ms);
  }
  const History::Snapshot snapshot = fleet.get_state().get_history().make_snapshot(0);
  const SharedVerdict slice = fleet.find_slice("a");
  const Json timeline = parse_json(
      encode_timeline(*slice, make_timeline(*slice, snapshot.batches, snapshot.last_sequence, fleet.get_time()), {}));
  EXPECT_EQ(timeline["states"]["broken"].dump(), R"({"seconds":30,"share":0.25})");
  EXPECT_EQ(timeline["culprits"][0].dump(), R"({"breaks":2,"host_id":"a1","hostname":"a1"})");
  EXPECT_THAT(render_metrics(),
              HasSubstr(fmt::format("slice_state_seconds_total{{slice=\"{}\",state=\"ready\"}} 90\n", slice->id)));
}

TEST_F(HistoryTest, TimelineCountsStateBeforeOldestRetainedEvent) {
  fleet.config.max_history_age = 1min;
  restart_registry();
  add_slice("a");
  fleet.advance_time(2min);
  add_slice("b");
  fleet.run_tick(0ms);
  fleet.advance_time(30s);
  take_new_events();
  for (const int worker : {0, 1}) {
    Report host = make_host_report(fmt::format("a{}", worker), worker == 0 ? "a" : "elsewhere", worker);
    host.chips.pop_back();
    fleet.put_report(host);
    fleet.run_tick(0ms);
  }
  EXPECT_THAT(take_new_events({{"slice"}, "a"}),
              ElementsAre("slice_broken: worker 0 (a0) has 3 of 4 chips", "slice_broken: worker 1 is missing"));
  const History::Snapshot snapshot = fleet.get_state().get_history().make_snapshot(0);
  const Timeline timeline =
      make_timeline(*fleet.find_slice("a"), snapshot.batches, snapshot.last_sequence, fleet.get_time());
  EXPECT_EQ(timeline.time_in_states.back(), 30s);
  EXPECT_EQ(timeline.culprits.size(), 2);
}

TEST_F(HistoryTest, MetricsKeepPreemptionNoticeAndOmitSingleHostSeriesOverLimit) {
  Report preempted_host = make_host_report("a0", "a", 0);
  preempted_host.maintenance = Maintenance::kPreempted;
  fleet.put_report(preempted_host);
  fleet.put_report(make_host_report("a1", "a", 1));
  kill_host("a0");
  fleet->forget_host("a0");
  fleet.put_report(make_host_report("b0", "b", 0));
  for (std::size_t index = 0; index <= SliceMetrics::kMaxSingleHostSeries; ++index)
    add_slice(fmt::format("g{}-", index), kGpuHost);
  EXPECT_THAT(render_metrics(),
              AllOf(HasSubstr(fmt::format("slice_notice{{slice=\"{}\"}} 1", fleet.find_slice("a")->id)),
                    Not(HasSubstr("slice=\"g")),
                    HasSubstr(R"(slicewatch_slices{type="h100-4",subcluster="",state="ready"} 1001)"),
                    HasSubstr(R"(slicewatch_slices_with_notice{type="v4-16",subcluster="",state="broken"} 1)")));
}

}  // namespace
}  // namespace slicewatch
