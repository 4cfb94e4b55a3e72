#include "model/verdict.h"

#include "tests/support/checks.h"
#include "tests/support/reports.h"

namespace slicewatch {
namespace {

HostView make_host_view(const Report& report, HostState state = HostState::kAlive, Millis heartbeat_time = 0ms) {
  return {std::make_shared<const Report>(report), state, 0, Time(heartbeat_time)};
}

HostView make_worker_view(int id, HostState state = HostState::kAlive, const SliceShape& shape = kTwoHostV4) {
  static int host_count = 0;
  return make_host_view(make_host_report(fmt::format("h{}", ++host_count), "a", id, shape), state);
}

HostView make_tray_view(const std::string& id, HostState state = HostState::kAlive, Millis heartbeat_time = 0ms) {
  return make_host_view(make_host_report(id, "rack", std::nullopt, kThreeHostRack), state, heartbeat_time);
}

Verdict evaluate_hosts(std::vector<HostView> hosts) { return evaluate_slice(std::move(hosts), nullptr, Time(1h)); }

// Evaluates a healthy two-host slice after applying `modify` to the report of worker 1.
Verdict evaluate_modified(const std::function<void(Report&)>& modify, HostState state = HostState::kAlive) {
  Report report = make_host_report("w-1", "a", 1);
  modify(report);
  return evaluate_hosts({make_worker_view(0), make_host_view(report, state)});
}

TEST(Verdict, CompleteIdleSliceIsReady) {
  const Verdict verdict = evaluate_hosts({make_worker_view(1), make_worker_view(0)});
  EXPECT_EQ(verdict.state, SliceState::kReady);
  EXPECT_THAT(verdict.reasons, IsEmpty());
  EXPECT_EQ(verdict.hosts.front().get_position(), 0);
  EXPECT_EQ(evaluate_modified([](Report& report) { report.maintenance = Maintenance::kScheduled; }).state,
            SliceState::kReady);
}

TEST(Verdict, EachHostFaultHasItsStateAndMessage) {
  const auto expect_reason = [](const std::function<void(Report&)>& modify, SliceState state,
                                const std::string& message) {
    const Verdict verdict = evaluate_modified(modify);
    EXPECT_EQ(verdict.state, state) << message;
    EXPECT_THAT(verdict.reasons, ElementsAre(testing::Field(&Reason::message, "worker 1 (w-1) " + message)));
  };
  expect_reason([](Report& report) { report.chips.pop_back(); }, SliceState::kBroken, "has 3 of 4 chips");
  expect_reason([](Report& report) { report.chips[0].kind = ChipKind::kGpu; }, SliceState::kBroken, "has 3 of 4 chips");
  expect_reason(
      [](Report& report) {
        report.chips[1] = {.id = "c", .health = Health::kFailed, .use = ChipUse::kIdle, .detail = "no driver"};
      },
      SliceState::kBroken, "has 1 failed chip: c (no driver)");
  expect_reason([](Report& report) { report.chips[0].health = Health::kUnknown; }, SliceState::kUncertain,
                "has 1 chip of unknown health: 0000:00:04.0");
  expect_reason([](Report& report) { report.maintenance = Maintenance::kPreempted; }, SliceState::kDraining,
                "is being preempted");
  expect_reason([](Report& report) { report.chips[0].use = ChipUse::kUnknown; }, SliceState::kInUse,
                "has 1 chip that may be in use");
  expect_reason(
      [](Report& report) {
        for (Chip& chip : report.chips)
          std::tie(chip.use, chip.holders) = std::pair(ChipUse::kBusy, std::vector<Holder>{{7, "python"}});
      },
      SliceState::kInUse, "has 4 chips held by python (pid 7)");
}

TEST(Verdict, ReasonsAreSortedBySeverity) {
  const auto modify = [](Report& report) {
    report.chips.pop_back();
    report.chips[0].use = ChipUse::kBusy;
    report.maintenance = Maintenance::kImminent;
  };
  EXPECT_THAT(get_reason_codes(evaluate_modified(modify, HostState::kSilent)),
              ElementsAre("missing_chips 1", "silent_host 1", "maintenance 1", "busy 1"));
  EXPECT_THAT(get_reason_codes(evaluate_modified(modify, HostState::kDead)), ElementsAre("dead_host 1"));
}

TEST(Verdict, EachPositionRequiresExactlyOneHost) {
  EXPECT_THAT(get_reason_codes(evaluate_hosts({make_worker_view(1), make_worker_view(2)})),
              ElementsAre("unexpected_worker 2", "missing_worker 0"));
  EXPECT_THAT(get_reason_codes(evaluate_hosts({make_worker_view(1), make_worker_view(1), make_worker_view(1)})),
              ElementsAre("duplicate_worker 1", "missing_worker 0"));
  EXPECT_THAT(get_reason_codes(evaluate_modified([](Report& report) { report.slice->worker_id.reset(); })),
              ElementsAre("unexpected_worker", "missing_worker 1"));
}

TEST(Verdict, MinorityShapeIsAMismatch) {
  SliceShape other_shape = kFourHostV6e;
  other_shape.topology = "2x8";
  const auto make_v6e = [](int id, const SliceShape& shape) { return make_worker_view(id, HostState::kAlive, shape); };
  EXPECT_THAT(get_reason_codes(evaluate_hosts({make_v6e(0, other_shape), make_v6e(1, kFourHostV6e),
                                               make_v6e(2, kFourHostV6e), make_v6e(3, kFourHostV6e)})),
              ElementsAre("shape_mismatch 0"));
  other_shape.topology.reset();
  const Verdict verdict = evaluate_hosts(
      {make_v6e(0, other_shape), make_v6e(1, other_shape), make_v6e(2, other_shape), make_v6e(3, kFourHostV6e)});
  EXPECT_EQ(verdict.state, SliceState::kReady);
  EXPECT_EQ(verdict.shape, kFourHostV6e);
}

TEST(Verdict, RecreatedSliceRecoversWithAnotherShape) {
  std::vector<HostView> hosts{make_worker_view(0), make_worker_view(1)};
  for (int id = 0; id < 4; ++id) hosts.push_back(make_worker_view(id, HostState::kDead, kFourHostV6e));
  const Verdict verdict = evaluate_hosts(hosts);
  EXPECT_EQ(verdict.state, SliceState::kReady);
  EXPECT_EQ(verdict.hosts.size(), 2);
}

TEST(Verdict, ReportsDeadHostWithLatestHeartbeat) {
  const Verdict verdict =
      evaluate_hosts({make_worker_view(0), make_host_view(make_host_report("old", "a", 1), HostState::kDead, 1s),
                      make_host_view(make_host_report("new", "a", 1), HostState::kDead, 2s)});
  ASSERT_THAT(get_reason_codes(verdict), ElementsAre("dead_host 1"));
  EXPECT_EQ(verdict.reasons[0].host_id, "new");
  EXPECT_EQ(verdict.reasons[0].since, Time(2s));
}

TEST(Verdict, UnrankedHostsAreCounted) {
  EXPECT_EQ(evaluate_hosts({make_tray_view("a")}).reasons.at(0).message, "2 of 3 hosts are missing");
  EXPECT_THAT(get_reason_codes(evaluate_hosts({make_tray_view("a"), make_tray_view("b", HostState::kDead)})),
              ElementsAre("dead_host", "missing_worker"));
  EXPECT_EQ(evaluate_hosts(
                {make_tray_view("a"), make_tray_view("b"), make_tray_view("c"), make_tray_view("d", HostState::kDead)})
                .state,
            SliceState::kReady);
  EXPECT_THAT(get_reason_codes(
                  evaluate_hosts({make_tray_view("a"), make_tray_view("b"), make_tray_view("c"), make_tray_view("d")})),
              ElementsAre("unexpected_worker"));
}

TEST(Verdict, SinceIsPreservedWhileTheCausePersists) {
  Report faulty_host = make_host_report("w-1", "a", 1);
  faulty_host.chips.pop_back();
  const Verdict first = evaluate_slice({make_host_view(faulty_host)}, nullptr, Time(1s));
  faulty_host.chips.pop_back();
  faulty_host.chips[0].use = ChipUse::kBusy;
  const Verdict second = evaluate_slice({make_worker_view(0), make_host_view(faulty_host)}, &first, Time(2s));
  ASSERT_THAT(get_reason_codes(second), ElementsAre("missing_chips 1", "busy 1"));
  EXPECT_EQ(second.since, Time(1s));
  EXPECT_EQ(second.reasons[0].since, Time(1s));
  EXPECT_EQ(second.reasons[1].since, Time(2s));
  EXPECT_EQ(evaluate_slice({make_worker_view(0), make_worker_view(1)}, &second, Time(3s)).since, Time(3s));
}

}  // namespace
}  // namespace slicewatch
