#include "tests/support/scheduler_test.h"

namespace slicewatch {
namespace {

class ReservationTest : public SchedulerTest {
 protected:
  std::string swap_slices(const std::string& id, const std::vector<std::string>& names = {}) {
    return get_result_or_error([&] {
      fleet.get_state().get_reservations().swap_slices(id, names, {"ann"}, fleet.get_time());
      return format_reservation(id);
    });
  }
  ReservationView get_view(const std::string& id) { return fleet.get_state().get_reservations().get_view(id); }
};

constexpr std::string_view kTwoSlicesSpec = R"("type":"v4-16","slices":2)";
constexpr std::string_view kQueuedOneSliceSpec = R"("type":"v4-16","queue":true)";
constexpr std::string_view kQueuedTwoSlicesSpec = R"("type":"v4-16","slices":2,"queue":true)";

TEST_F(ReservationTest, ShortageErrorExplainsUnavailableSlices) {
  EXPECT_EQ(put_reservation("x"), "need 1 v4-16; the fleet has none");
  for (const char* name : {"a", "b", "c"}) add_slice(name);
  add_slice("d", kTwoHostV4, {{kSubclusterLabel, "train"}});
  kill_host("c1");
  ASSERT_EQ(put_reservation("job-7"), "held: a");
  EXPECT_EQ(put_reservation("x", kTwoSlicesSpec),
            "need 2 v4-16; 1 ready, 1 held by job-7, 1 broken (c: worker 1 (c1) is dead), 1 in the subcluster train");
  EXPECT_EQ(fleet.find_slice("b")->state, SliceState::kReady);
  EXPECT_THAT(put_reservation("x", R"("names":["z"])"), HasSubstr("no slice is named \"z\""));
  EXPECT_THAT(put_reservation("x", R"("type":"v4","selector":"a=b")"), HasSubstr("3 not matching the selector"));
}

TEST_F(ReservationTest, PutIsIdempotentOnlyForSameSpecAndOwner) {
  add_slice("a");
  put_reservation("job");
  EXPECT_EQ(put_reservation("job", R"("type":"V4-16","slices":1)"), "held: a");
  EXPECT_THAT(put_reservation("job", kTwoSlicesSpec), HasSubstr("different parameters"));
  EXPECT_THAT(put_reservation("job", R"("type":"v4-16")", {"root", true}), HasSubstr("belongs to ann"));
  EXPECT_THROW(fleet.get_state().get_reservations().release_reservation("job", {"bob"}), OperationError);
  EXPECT_THROW(fleet.get_state().get_reservations().renew_reservation("job", {"bob"}, fleet.get_time()),
               OperationError);
  fleet.get_state().get_reservations().release_reservation("job", {"root", true});
  EXPECT_EQ(fleet.find_slice("a")->state, SliceState::kReady);
}

TEST_F(ReservationTest, GrantsSlicesOfOneShapeAndPrefersSmallest) {
  add_slice("a", {"v4-32", "2x2x4", 4, 4, true});
  add_slice("b");
  EXPECT_EQ(put_reservation("x", R"("type":"v4","slices":2)"), "need 2 v4; 2 ready but in 2 shapes or zones");
  EXPECT_EQ(put_reservation("x", R"("type":"v4")"), "held: b");
  EXPECT_THAT(put_reservation("y", R"("type":"v4","chips_per_host":8)"), HasSubstr("has none"));
}

TEST_F(ReservationTest, GrantsSlicesFromOneZoneUnlessNamed) {
  for (const char* name : {"a", "c"}) add_slice(name);
  for (const int worker : {0, 1}) {
    Report host = make_host_report(fmt::format("b{}", worker), "b", worker);
    host.slice->scope = "p/elsewhere";
    fleet.put_report(host);
  }
  EXPECT_EQ(put_reservation("x", kTwoSlicesSpec), "held: a c");
  release_reservation("x");
  EXPECT_EQ(put_reservation("x", R"("names":["b","a"])"), "held: b a");
}

TEST_F(ReservationTest, RejectsInvalidLayouts) {
  EXPECT_THAT(put_reservation("x", R"("type":"v4-16","chips_per_worker":3,"queue":true)"),
              HasSubstr("does not divide"));
  add_slice("a");
  EXPECT_THAT(put_reservation("x", R"("type":"v4","chips_per_worker":8)"), HasSubstr("does not divide"));
  EXPECT_THAT(put_reservation("x", R"("type":"v4","chips_per_worker":0)"), HasSubstr("from 1 to"));
  EXPECT_THAT(put_reservation("x", R"("type":"v4","worker_selectors":["a=b"])"),
              HasSubstr("1 worker selector for 2 workers"));
  EXPECT_THAT(put_reservation("x", R"("type":"v4","selector":"slicewatch/subcluster=train")"),
              HasSubstr("specify the subcluster separately"));
  EXPECT_THAT(put_reservation("x", R"("type":"v4","slcies":2)"), HasSubstr("nearest is \"slices\""));
  EXPECT_THAT(put_reservation("x", R"("names":["a"],"slices":2)"), HasSubstr("slices is 2, but names lists 1 slice"));
}

TEST_F(ReservationTest, WorkerSelectorsAreMatchedWhereGreedyAssignmentFails) {
  add_slice("a", kTwoHostV4, {{"disk", "ssd"}});
  add_slice("b");
  EXPECT_EQ(put_reservation("x", R"("type":"v4","slices":2,"worker_selectors":["","","","disk=ssd"])"), "held: b a");
}

TEST_F(ReservationTest, GrantedSliceNameOverridesNameInWorkerSelector) {
  for (const char* name : {"a", "b"}) add_slice(name);
  constexpr std::string_view kPreferSliceBSpec = R"("type":"v4","worker_selectors":["slicewatch/slice-name=b","!x"])";
  EXPECT_EQ(put_reservation("first", kPreferSliceBSpec), "held: b");
  EXPECT_EQ(put_reservation("second", kPreferSliceBSpec), "held: a");
  EXPECT_EQ(parse_json(encode_reservation(get_view("second"), false, {}))["workers"][1]["selector"],
            "slicewatch/slice-name=a,!x");
}

TEST_F(ReservationTest, ExpiresWithoutRenewalButNotDuringRegistryStallOrRestart) {
  add_slice("a");
  put_reservation("job", R"("type":"v4-16","ttl_seconds":10)");
  fleet.advance_time(9s);
  fleet.get_state().get_reservations().renew_reservation("job", {"ann"}, fleet.get_time());
  fleet.advance_time(9s);
  fleet.run_tick(30s);
  fleet.advance_time(9s);
  restart_registry();
  fleet.advance_time(9s);
  EXPECT_EQ(format_reservation("job"), "held: a");
  fleet.advance_time(1s);
  EXPECT_EQ(format_reservation("job"), "not found");
  EXPECT_EQ(fleet.find_slice("a")->state, SliceState::kReady);
}

TEST_F(ReservationTest, QueueIsOrderedByPriorityThenArrivalAcrossRestarts) {
  add_slice("a");
  put_reservation("holder");
  for (const char* id : {"older", "newer"}) EXPECT_EQ(put_reservation(id, kQueuedOneSliceSpec), "queued:");
  put_reservation("urgent", R"("type":"v4-16","queue":true,"priority":"high")");
  std::string holder = "holder";
  for (const char* next_holder : {"urgent", "older", "newer"}) {
    const std::int64_t fence = get_view(holder).reservation->fence;
    release_reservation(std::exchange(holder, next_holder));
    restart_registry();
    fleet.run_tick();
    ASSERT_EQ(format_reservation(next_holder), "held: a");
    EXPECT_GT(get_view(next_holder).reservation->fence, fence);
  }
}

TEST_F(ReservationTest, SmallReservationsDoNotStarveLargeReservation) {
  for (const char* name : {"a", "b"}) add_slice(name);
  put_reservation("first");
  put_reservation("large", kQueuedTwoSlicesSpec);
  EXPECT_EQ(fleet.find_slice("b")->state, SliceState::kReady) << "a queued reservation must not hold slices";
  EXPECT_THAT(put_reservation("small"), HasSubstr("1 blocked by large, which is ahead in the queue"));
  EXPECT_EQ(put_reservation("small", kQueuedOneSliceSpec), "queued:");
  EXPECT_EQ(put_reservation("urgent", R"("type":"v4-16","priority":"high")"), "held: b");
  release_reservation("urgent");
  release_reservation("first");
  EXPECT_EQ(format_reservation("large"), "held: a b");
  EXPECT_EQ(format_reservation("small"), "queued:");
}

TEST_F(ReservationTest, UnsatisfiableQueuedReservationDoesNotBlockOthers) {
  for (const char* name : {"a", "b"}) add_slice(name);
  Report unknown_health_host = make_host_report("b0", "b", 0);
  unknown_health_host.chips[0].health = Health::kUnknown;
  fleet.put_report(unknown_health_host);
  put_reservation("large", kQueuedTwoSlicesSpec);
  EXPECT_EQ(put_reservation("small"), "held: a");
}

TEST_F(ReservationTest, IsDegradedByBrokenSliceButNotBySilentHosts) {
  add_slice("a");
  put_reservation("job");
  const std::string version = get_view("job").get_version();
  restart_registry();
  EXPECT_EQ(get_view("job").get_version(), version);
  kill_host("a1");
  fleet.advance_time(60s);
  EXPECT_EQ(get_view("job").conditions[0].fault, "worker 1 (a1) is dead");
  EXPECT_THAT(fleet.get_state().get_reservations().take_changed_ids(), Contains("job"));
  fleet.put_report(make_host_report("a1", "a", 1));
  EXPECT_EQ(format_reservation("job"), "held: a");
}

TEST_F(ReservationTest, ReplacedHostDegradesReservationUntilSwap) {
  add_slice("a");
  put_reservation("job");
  kill_host("a1");
  fleet.put_report(make_host_report("new", "a", 1));
  EXPECT_THAT(get_view("job").conditions[0].fault, HasSubstr("worker 1 (a1) was replaced"));
  EXPECT_THAT(put_reservation("other"), HasSubstr("1 held by job"));
  EXPECT_EQ(swap_slices("job"), "held: a");
  EXPECT_EQ(get_view("job").reservation->slices[0].hosts[1].host_id, "new");

  kill_host("a0");
  fleet.put_report(make_host_report("a0", "a", 0), "another key");
  restart_registry();
  EXPECT_THAT(get_view("job").conditions[0].fault, HasSubstr("with the same id"));
}

TEST_F(ReservationTest, SwapReplacesOnlyBrokenSliceAndIncrementsFence) {
  for (const char* name : {"a", "b"}) add_slice(name);
  put_reservation("job", kTwoSlicesSpec);
  kill_host("a0");
  EXPECT_THAT(swap_slices("job"), StartsWith("need 1 v4-16"));
  EXPECT_EQ(format_reservation("job"), "degraded: a b");
  add_slice("c");
  for (int retry = 0; retry < 2; ++retry) {
    EXPECT_EQ(swap_slices("job"), "held: c b");
    EXPECT_EQ(get_view("job").reservation->fence, 2);
  }
  fleet.put_report(make_host_report("a0", "a", 0));
  EXPECT_EQ(swap_slices("job", {"b"}), "held: c a");
}

TEST_F(ReservationTest, HostsStayHeldAfterSliceRenameAndAfterForget) {
  add_slice("a");
  put_reservation("job");
  for (const int worker : {0, 1}) fleet.put_report(make_host_report(fmt::format("a{}", worker), "renamed", worker));
  EXPECT_EQ(format_reservation("job"), "held: renamed");
  for (const char* id : {"a0", "a1"}) fleet->forget_host(id);
  EXPECT_THAT(get_view("job").conditions[0].fault, HasSubstr("forgotten"));
  add_slice("a");
  EXPECT_THAT(put_reservation("other"), HasSubstr("1 held by job"));
}

TEST_F(ReservationTest, CordonPersistsAfterRestartAndAfterHostIsForgotten) {
  for (const char* name : {"a", "b"}) add_slice(name);
  const auto cordon = std::make_shared<const Cordon>(Cordon{"", "fan", "root", fleet.get_time()});
  fleet.get_state().cordon_host("a1", cordon);
  fleet.get_state().cordon_slice(fleet.find_slice("b")->id, cordon);
  for (const char* id : {"a1", "b0", "b1"}) fleet->forget_host(id);
  restart_registry();
  for (const char* name : {"a", "b"}) add_slice(name);
  EXPECT_THAT(put_reservation("x"), HasSubstr("2 draining (a: worker 1 (a1) is cordoned by root: fan; and others)"));
  put_reservation("x", kQueuedOneSliceSpec);
  fleet.get_state().cordon_slice(fleet.find_slice("b")->id, nullptr);
  EXPECT_EQ(format_reservation("x"), "held: b");
}

}  // namespace
}  // namespace slicewatch
