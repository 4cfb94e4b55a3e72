// Tests simulated slices, reclaiming, repeated swaps, and the per-token limits.

#include <random>

#include "tests/support/scheduler_test.h"

namespace slicewatch {
namespace {

class GrantRulesTest : public SchedulerTest {
 protected:
  std::string reclaim_job(const Caller& caller = {"ann"}) {
    return get_result_or_error([&] {
      fleet.get_state().get_reservations().reclaim_reservation("job", caller, fleet.get_time());
      return format_reservation("job");
    });
  }

  std::int64_t get_fence() { return fleet.get_state().get_reservations().get_view("job").reservation->fence; }

  static std::string make_selector(const std::string& key, int value_count) {
    std::string text = key + " in (0";
    for (int value = 1; value < value_count; ++value) text += fmt::format(",{}", value);
    return text + ')';
  }

  const Labels simulated_labels{{kSimulatedLabel, "true"}};
};

TEST_F(GrantRulesTest, QueriesOmitSliceWithoutVerdict) {
  put_reservation("job", R"("names":["a"],"queue":true)");
  RegistryState& state = fleet.get_state();
  fleet.put_report(make_host_report("a0", "a", 0));
  EXPECT_THAT(state.get_reservations().get_view("job").waiting_for, HasSubstr("no slice is named"));
  EXPECT_THAT(state.get_fleet().get_slices().list_slices({}, std::nullopt, {}).items, IsEmpty());
  EXPECT_EQ(state.get_fleet().get_slices().find_host_verdict(*state.get_fleet().find_host("a0")), nullptr);
}

TEST_F(GrantRulesTest, SimulatedSlicesRequireExplicitSelectionIfRealSliceExists) {
  for (const char* name : {"sim-a", "sim-b", "sim-c"}) add_slice(name, kTwoHostV4, simulated_labels);
  EXPECT_EQ(put_reservation("demo"), "held: sim-a");
  add_slice("real");
  EXPECT_EQ(put_reservation("first"), "held: real");
  EXPECT_THAT(put_reservation("second"), HasSubstr("3 simulated"));
  EXPECT_EQ(put_reservation("queued", R"("type":"v4","queue":true)"), "queued:");
  EXPECT_EQ(put_reservation("named", R"("names":["sim-b"])"), "held: sim-b");
  EXPECT_EQ(put_reservation("selected", R"("type":"v4","selector":"slicewatch/simulated")"), "held: sim-c");
}

TEST_F(GrantRulesTest, BundlesSkipSimulatedHostsIfRealSliceExists) {
  add_slice("sim", kGpuHost, simulated_labels);
  add_slice("real", kGpuHost);
  EXPECT_EQ(put_request("etl", R"("bundles":[{"gpus":4},{"gpus":4}],"remaining":true)"), "real0:4");
  EXPECT_EQ(put_request("demo", R"("bundles":[{"gpus":1}],"selectors":["slicewatch/simulated"])"), "sim0:1");
}

TEST_F(GrantRulesTest, ExpiredReservationReclaimsBusyHostsWithNewFence) {
  add_slice("a");
  put_reservation("job", R"("type":"v4","ttl_seconds":1)");
  Report busy_host = make_host_report("a0", "a", 0);
  busy_host.chips[0].use = ChipUse::kBusy;
  fleet.put_report(busy_host);
  fleet.advance_time(2s);
  ASSERT_EQ(format_reservation("job"), "not found");
  EXPECT_THAT(reclaim_job({"bob"}), HasSubstr("belongs to ann"));
  for (int repetition = 0; repetition < 2; ++repetition) EXPECT_EQ(reclaim_job(), "held: a");
  EXPECT_EQ(get_fence(), 2);
}

TEST_F(GrantRulesTest, ReclaimFailsIfHostsAreReservedOrAfterRelease) {
  add_slice("a");
  put_reservation("job", R"("type":"v4","ttl_seconds":1)");
  fleet.advance_time(2s);
  put_reservation("other");
  EXPECT_THAT(reclaim_job(), HasSubstr("other now has its host a0"));
  release_reservation("other");
  release_reservation("job");
  EXPECT_THAT(reclaim_job(), HasSubstr("there is no reservation"));
}

TEST_F(GrantRulesTest, ReclaimFailsWithFenceFromBeforeSwap) {
  for (const char* name : {"a", "b"}) add_slice(name);
  put_reservation("job", R"("type":"v4","ttl_seconds":1)");
  fleet.get_state().get_reservations().swap_slices("job", {"a"}, {"ann"}, fleet.get_time());
  fleet.advance_time(2s);
  EXPECT_THAT([&] { fleet.get_state().get_reservations().reclaim_reservation("job", {"ann"}, fleet.get_time(), 1); },
              testing::ThrowsMessage<OperationError>(HasSubstr("with the fence 2, not 1")));
  fleet.get_state().get_reservations().reclaim_reservation("job", {"ann"}, fleet.get_time(), 2);
  EXPECT_EQ(format_reservation("job"), "held: b");
}

TEST_F(GrantRulesTest, SwapWithSameKeyIsIdempotentAcrossRestart) {
  for (const char* name : {"a", "b", "c"}) add_slice(name);
  put_reservation("job");
  for (int repetition = 0; repetition < 2; ++repetition) {
    fleet.get_state().get_reservations().swap_slices("job", {"a"}, {"ann"}, fleet.get_time(), "key");
    restart_registry();
  }
  EXPECT_EQ(format_reservation("job"), "held: b");
  EXPECT_EQ(get_fence(), 2);
}

TEST_F(GrantRulesTest, SelectorLimitsApplyPerToken) {
  const auto queue_reservation = [&](const std::string& id, int value_count, const Caller& caller = {"ann"}) {
    return put_reservation(
        id, fmt::format(R"("type":"v4","queue":true,"selector":"{}")", make_selector("a", value_count)), caller);
  };
  EXPECT_THAT(queue_reservation("large", 4097), HasSubstr("4097 values, over the limit of 4096"));
  EXPECT_THAT(put_reservation("workers", fmt::format(R"("type":"v4","worker_selectors":["{}","{}"])",
                                                     make_selector("a", 2049), make_selector("b", 2048))),
              HasSubstr("differ in 4097 values"));
  EXPECT_THAT(
      put_request("etl", fmt::format(R"("bundles":[{{"cpus":1}}],"selectors":["{}"])", make_selector("a", 4097))),
      HasSubstr("over the limit"));

  // The selector is counted once per name.
  std::string names = R"("n")";
  for (int index = 0; index < 150; ++index) names += fmt::format(R"(,"n{}")", index);
  const std::string named_spec =
      fmt::format(R"("queue":true,"names":[{}],"selector":"{}")", names, make_selector("a", 4096));
  EXPECT_EQ(put_reservation("first", named_spec), "queued:");
  EXPECT_THAT(put_reservation("second", named_spec), HasSubstr("bytes of selectors and names"));
  EXPECT_EQ(put_reservation("other", named_spec, {"bob"}), "queued:");
  release_reservation("first");
  EXPECT_EQ(put_reservation("second", named_spec), "queued:");
}

TEST_F(GrantRulesTest, ExpensiveSearchesAreDeferredWithoutDelayingOtherTokens) {
  add_slice("blocker", kTwoHostV4);
  put_reservation("blocker");
  for (int index = 0; index < 60; ++index) {
    const std::string selector =
        fmt::format("{},{}", make_selector("a", 4000), index == 59 ? "!b" : fmt::format("b{}", index));
    put_reservation(fmt::format("expensive{}", index),
                    fmt::format(R"("type":"v4","queue":true,"selector":"{}")", selector));
  }
  put_reservation("cheap", R"("type":"v4","queue":true,"selector":"c")", {"bob"});
  fleet.advance_time(2s);
  add_slice("for-ann", kTwoHostV4, {{"a", "1"}});
  add_slice("for-bob", kTwoHostV4, {{"c", "1"}});
  EXPECT_EQ(format_reservation("cheap"), "held: for-bob");
  EXPECT_EQ(format_reservation("expensive59"), "queued:");
  fleet.advance_time(2s);
  EXPECT_EQ(format_reservation("expensive59"), "held: for-ann");
}

TEST_F(GrantRulesTest, IndexSelectsSlicesThatMatchEveryWorkerSelector) {
  std::minstd_rand random(15);
  for (int slice_index = 0; slice_index < 150; ++slice_index) {
    for (int worker = 0; worker < 2; ++worker) {
      Report host = make_host_report(fmt::format("h{}", random()), fmt::format("s{}", slice_index), worker);
      for (const char* key : {"a", "b"}) host.labels.set(key, std::to_string(random() % 3));
      fleet.put_report(host);
    }
  }
  const SliceTable& slices = fleet.get_state().get_fleet().get_slices();
  constexpr std::array kSelectors{
      "", "", "", "a=0", "a!=1", "b in (0,2)", "a!=1,b!=1", "!c", "slicewatch/slice-name=x"};
  int match_count = 0;
  for (int round = 0; round < 60; ++round) {
    SliceRequirements requirements{.slice_count = 3, .chips_per_worker = 2};
    requirements.filter.selector = Selector::parse(kSelectors.at(random() % 5));
    for (int worker = 0; worker < 12; ++worker)
      requirements.worker_selectors.push_back(Selector::parse(kSelectors.at(random() % kSelectors.size())));
    const WorkerSelection selection(requirements);
    const std::vector<SparseBitset> groups = slices.select_groups(selection, 2);
    for (const SharedVerdict& slice : slices.list_slices({}, std::nullopt, {}).items) {
      for (std::size_t index = 0; index < 3; ++index) {
        const bool expected = SliceInventory::matches_selectors(*slice, requirements, index);
        ASSERT_EQ(groups.at(selection.get_group_index(index)).contains(slice->dense_id), expected);
        match_count += expected ? 1 : 0;
      }
    }
  }
  EXPECT_GT(match_count, 1000);
}

}  // namespace
}  // namespace slicewatch
