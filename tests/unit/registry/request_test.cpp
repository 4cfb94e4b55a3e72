#include "tests/support/scheduler_test.h"

namespace slicewatch {
namespace {

class RequestTest : public SchedulerTest {
 protected:
  Json get_demand_json() { return parse_json(encode_demand(fleet.get_state().compute_demand()))["subclusters"]; }
};

constexpr std::string_view kOneGpuSpec = R"("bundles":[{"gpus":1}])";
constexpr std::string_view kFourGpusSpec = R"("bundles":[{"gpus":4}])";

TEST_F(RequestTest, BundlesArePackedAndMarkOnlyTheirSliceInUse) {
  for (const char* name : {"a", "b"}) add_slice(name, kGpuHost);
  EXPECT_EQ(put_request("one", kOneGpuSpec), "a0:1");
  EXPECT_EQ(put_request("two", R"("bundles":[{"gpus":2},{"cpus":4}])"), "a0:2");
  EXPECT_THAT(get_reason_codes(*fleet.find_slice("a")), ElementsAre("reserved"));
  EXPECT_EQ(put_request("cpu", R"("bundles":[{"cpus":1}])"), "");
  EXPECT_EQ(format_allocations("cpu", Resource::kCpus), "b0:1000");
  EXPECT_EQ(put_reservation("job", R"("type":"h100-4")"), "held: b");
  EXPECT_EQ(format_allocations("cpu", Resource::kCpus), "");
}

TEST_F(RequestTest, RemainingResourcesAreSplitEquallyAfterBundlesAndReservations) {
  add_slice("a", kGpuHost);
  put_request("one", R"("remaining":true)");
  EXPECT_EQ(put_request("two", R"("remaining":true)"), "a0:2");
  EXPECT_EQ(fleet.find_slice("a")->state, SliceState::kReady);
  EXPECT_EQ(put_request("one", R"("remaining":true,"bundles":[{"gpus":1,"cpus":0.5}])"), "a0:2");
  EXPECT_EQ(format_allocations("two"), "a0:1");
  EXPECT_EQ(format_allocations("two", Resource::kCpus), "a0:1000");
  fleet.get_state().get_requests().cancel_request("one", {"ann"});
  put_reservation("job", R"("type":"h100-4")");
  EXPECT_EQ(format_allocations("two"), "");
}

TEST_F(RequestTest, BusyShareIsRevokedForQueuedReservation) {
  for (const char* name : {"a", "b"}) {
    Report host = make_host_report(fmt::format("{}0", name), name, 0, kGpuHost);
    host.chips[0].use = ChipUse::kBusy;
    fleet.put_report(host);
  }
  EXPECT_EQ(put_request("pipeline", R"("remaining":true)"), "a0:4 b0:4");
  put_reservation("job", R"("type":"h100-4","queue":true)");
  EXPECT_EQ(format_allocations("pipeline"), "b0:4");
}

TEST_F(RequestTest, PreemptsNewestLowestPriorityRequestAndRestoresIt) {
  for (const char* name : {"a", "b"}) add_slice(name, kGpuHost);
  put_request("older", kFourGpusSpec);
  put_request("newer", kFourGpusSpec);
  EXPECT_EQ(put_request("high", R"("bundles":[{"gpus":1}],"priority":"high","ttl_seconds":1)"), "b0:1");
  EXPECT_EQ(format_allocations("newer"), "");
  fleet.advance_time(1s);
  EXPECT_EQ(format_allocations("newer"), "b0:4");
  kill_host("a0");
  EXPECT_EQ(format_allocations("older"), "b0:4");
  EXPECT_EQ(format_allocations("newer"), "");
}

TEST_F(RequestTest, BundlesAndQueuedReservationsShareOneSchedulingOrder) {
  add_slice("a", kGpuHost);
  put_reservation("holder", R"("type":"h100-4")");
  put_request("older", kFourGpusSpec);
  put_reservation("job", R"("type":"h100-4","queue":true)");
  put_request("newer", kFourGpusSpec);
  release_reservation("holder");
  EXPECT_EQ(format_allocations("older"), "a0:4");
  fleet.get_state().get_requests().cancel_request("older", {"ann"});
  EXPECT_EQ(format_reservation("job"), "held: a");
  release_reservation("job");
  EXPECT_EQ(format_allocations("newer"), "a0:4");
}

TEST_F(RequestTest, LaterBundlesDoNotStarveQueuedReservation) {
  add_slice("a", kGpuHost);
  put_request("first", kOneGpuSpec);
  put_reservation("job", R"("type":"h100-4","queue":true)");
  EXPECT_EQ(put_request("later", kOneGpuSpec), "");
  fleet.get_state().get_requests().cancel_request("first", {"ann"});
  EXPECT_EQ(format_reservation("job"), "held: a");
}

TEST_F(RequestTest, ReplacementHostInHeldSliceGetsNoBundles) {
  add_slice("a", kThreeHostRack);
  put_reservation("job", R"("type":"gb200")");
  kill_host("a0");
  fleet.put_report(make_host_report("new", "a", 0, kThreeHostRack));
  EXPECT_EQ(put_request("one", R"("bundles":[{"gpus":4},{"gpus":4},{"gpus":4}])"), "");
  release_reservation("job");
  EXPECT_EQ(format_allocations("one"), "a1:4 a2:4 new:4");
}

TEST_F(RequestTest, MostConstrainedAndLargestBundlesArePlacedFirst) {
  add_slice("a", kGpuHost, {{"disk", "ssd"}});
  add_slice("b", kGpuHost);
  EXPECT_EQ(
      put_request("one", R"("bundles":[{"gpus":1},{"gpus":1},{"gpus":3},{"gpus":3}],"selectors":["","","","disk"])"),
      "a0:4 b0:4");
}

TEST_F(RequestTest, RestartAndRequestUpdateDoNotMoveBundles) {
  add_slice("b", kGpuHost);
  put_request("one", kFourGpusSpec);
  add_slice("a", kGpuHost);
  restart_registry();
  EXPECT_EQ(format_allocations("one"), "b0:4");
  fleet.run_tick();
  put_request("one", R"("bundles":[{"gpus":2},{"gpus":4}])");
  EXPECT_EQ(format_allocations("one"), "a0:2 b0:4");
}

TEST_F(RequestTest, MultiHostTpuChipsAndFailedChipsAreNotAllocated) {
  add_slice("pod");
  add_slice("single", {"v4-8", "2x2x1", 1, 4, true});
  Report faulty_host = make_host_report("gpu", "gpu", 0, kGpuHost);
  faulty_host.chips[0].health = Health::kFailed;
  fleet.put_report(faulty_host);
  EXPECT_EQ(put_request("one", R"("bundles":[{"tpus":4},{"tpus":4}],"remaining":true)"), "gpu:3");
  EXPECT_EQ(format_allocations("one", Resource::kTpus), "single0:4");
}

TEST_F(RequestTest, RejectedRequestChangesNothing) {
  add_slice("a", kGpuHost, {{kSubclusterLabel, "train"}});
  put_request("one", R"("subcluster":"train","bundles":[{"gpus":1}])");
  for (const auto& [spec_json, expected_error] : std::map<std::string, std::string>{
           {R"("bundles":[{"gpus":2}])", "the subcluster of the request one is \"train\""},
           {R"("subcluster":"train","priority":"low")", "the priority"},
           {R"("subcluster":"train","remaining":true)", "`remaining`"},
           {R"("subcluster":"train","bundles":[{}])", "requests no resources"},
           {R"("subcluster":"train","bundles":[{"gpu":2}])", "nearest is \"gpus\""},
           {R"j("subcluster":"train","bundles":[{"gpus":2}],"selectors":["slicewatch/subcluster in (train,x)"])j",
            "conflicts with the subcluster"}})
    EXPECT_THAT(put_request("one", spec_json), HasSubstr(expected_error));
  EXPECT_THAT(put_request("one", R"("subcluster":"train")", {"bob"}), HasSubstr("belongs to ann"));
  EXPECT_EQ(format_allocations("one"), "a0:1");
}

TEST_F(RequestTest, DemandListsUnmetAmountsAndShapesWithoutLiveHosts) {
  fleet.config.host_shapes["planned"] = {"train", "h100-8", "", 1, Resources::parse("gpus=8")};
  add_slice("a", kGpuHost, {{kSubclusterLabel, "train"}, {"disk", "ssd"}});
  put_request(
      "one",
      R"("subcluster":"train","bundles":[{"gpus":3},{"gpus":3}],"selectors":["disk=ssd","disk=ssd,slicewatch/subcluster"])");
  put_reservation("job", R"("type":"v4-16","slices":2,"queue":true,"worker_selectors":["a,b","a","a","a"])");
  EXPECT_EQ(
      get_demand_json()[0]["slices"].dump(),
      R"([{"chips_per_host":null,"selector":"a,!slicewatch/subcluster","topology":null,"type":"v4-16","unmet":2,"wanted":2}])");
  EXPECT_EQ(get_demand_json()[1]["bundles"].dump(),
            R"([{"resources":{"gpus":3},"selector":"disk=ssd,slicewatch/subcluster=train","unmet":1,"wanted":2}])");
  EXPECT_EQ(get_demand_json()[1]["host_shapes"][0]["live"], 1);

  fleet->forget_host("a0");
  restart_registry();
  const Json shapes = get_demand_json()[1]["host_shapes"];
  EXPECT_EQ(shapes[0]["resources"].dump(), R"({"cpus":4,"gpus":4,"memory_bytes":1073741824})");
  EXPECT_EQ(shapes[0]["live"], 0);
  EXPECT_EQ(shapes[1]["name"], "planned");
  fleet.get_state().get_host_shapes().forget_shape(shapes[0]["id"]);
  EXPECT_EQ(get_demand_json()[1]["host_shapes"].size(), 1);
}

}  // namespace
}  // namespace slicewatch
