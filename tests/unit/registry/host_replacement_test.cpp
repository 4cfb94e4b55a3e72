// Tests machines that return with another host id, and slices that are recreated.

#include "tests/support/scheduler_test.h"

namespace slicewatch {
namespace {

class HostReplacementTest : public SchedulerTest {
 protected:
  // Adds a GPU host that is a single-host slice, with the scope that an agent would report.
  void add_machine(const std::string& host_id, const std::string& address = "192.0.2.7",
                   const std::string& slice_name = "node") {
    Report host = make_host_report(host_id, slice_name, 0, kGpuHost);
    host.hostname = "node";
    host.address = address;
    host.slice->scope = host_id;
    fleet.run_tick();
    fleet.put_report(host);
  }

  std::string get_slice_state(const std::string& host_id) {
    return std::string(
        to_string(fleet.get_state().get_fleet().get_slices().find_host_verdict(*fleet->find_host(host_id))->state));
  }

  std::string swap_and_list_hosts() {
    fleet.get_state().get_reservations().swap_slices("job", {}, {"ann"}, fleet.get_time());
    const ReservationView view = fleet.get_state().get_reservations().get_view("job");
    std::string text(to_string(view.get_state()));
    for (const HeldHost& host : view.reservation->slices.at(0).hosts) text += ' ' + host.host_id;
    return text;
  }

  SharedCordon make_cordon() {
    return std::make_shared<const Cordon>(Cordon{"node", "fan", "ann", fleet.get_time(), "192.0.2.7"});
  }

  static constexpr const char* kGpuSpec = R"("type":"h100-4","ttl_seconds":900)";
};

TEST_F(HostReplacementTest, ReimagedMachineStaysReservedAndSwapRebindsIt) {
  add_machine("old");
  put_reservation("job", kGpuSpec);
  kill_host("old");
  add_machine("new", "192.0.2.7", "renamed");
  EXPECT_THAT(put_reservation("other", kGpuSpec), HasSubstr("1 held by job"));
  EXPECT_EQ(put_request("etl", R"("bundles":[{"cpus":1}])"), "");
  EXPECT_EQ(format_allocations("etl", Resource::kCpus), "");

  fleet->forget_host("old");
  restart_registry();
  fleet.run_tick();
  EXPECT_EQ(get_slice_state("new"), "in_use");
  EXPECT_EQ(swap_and_list_hosts(), "held new");
  release_reservation("job");
  EXPECT_EQ(get_slice_state("new"), "ready");
}

TEST_F(HostReplacementTest, NewHostIdInheritsReservationUntilOldIdSendsHeartbeat) {
  add_machine("old");
  put_reservation("job", kGpuSpec);
  add_machine("new");
  EXPECT_EQ(get_slice_state("new"), "in_use");
  fleet.run_tick();
  EXPECT_EQ(get_slice_state("new"), "ready");
}

TEST_F(HostReplacementTest, OnlyNewHostIdIsReadyUntilOldIdSendsHeartbeat) {
  add_machine("old");
  add_machine("new");
  EXPECT_EQ(get_slice_state("old"), "uncertain");
  EXPECT_EQ(get_slice_state("new"), "ready");
  fleet.run_tick();
  EXPECT_EQ(get_slice_state("old"), "ready");
}

TEST_F(HostReplacementTest, ReclaimFailsIfMachineIsReservedUnderNewHostId) {
  add_machine("old");
  put_reservation("job", R"("type":"h100-4","ttl_seconds":1)");
  kill_host("old");
  fleet.advance_time(2s);
  add_machine("new", "192.0.2.7", "renamed");
  ASSERT_EQ(put_reservation("other", kGpuSpec), "held: renamed");
  EXPECT_THAT([&] { fleet.get_state().get_reservations().reclaim_reservation("job", {"ann"}, fleet.get_time()); },
              testing::ThrowsMessage<OperationError>(HasSubstr("other now has its host node")));
}

TEST_F(HostReplacementTest, MachineWithoutAddressStaysReservedAfterRestart) {
  add_machine("old", "");
  put_reservation("job", kGpuSpec);
  kill_host("old");
  fleet->forget_host("old");
  restart_registry();
  add_machine("new", "", "renamed");
  EXPECT_EQ(get_slice_state("new"), "in_use");
}

TEST_F(HostReplacementTest, CordonWithoutAddressCopiesHostAddressAtRestart) {
  add_machine("old");
  fleet.get_state().cordon_host("old", std::make_shared<const Cordon>(Cordon{"node", "fan", "ann", fleet.get_time()}));
  restart_registry();
  fleet->forget_host("old");
  restart_registry();
  add_machine("new");
  EXPECT_EQ(get_slice_state("new"), "draining");
}

TEST_F(HostReplacementTest, PreexistingHostWithSameNameInheritsNoReservation) {
  add_machine("first");
  add_machine("second");
  fleet.run_tick();
  put_reservation("job", kGpuSpec);
  kill_host("first");
  EXPECT_EQ(get_slice_state("second"), "ready");
}

TEST_F(HostReplacementTest, RecreatedSliceStaysReserved) {
  add_slice("a");
  put_reservation("job");
  fleet.heartbeating_hosts.clear();
  fleet.advance_time(5s);
  for (const int worker : {0, 1}) fleet.put_report(make_host_report(fmt::format("new{}", worker), "a", worker));
  EXPECT_THAT(put_reservation("other"), HasSubstr("1 held by job"));
  restart_registry();
  fleet.run_tick();
  EXPECT_THAT(put_reservation("other"), HasSubstr("1 held by job"));
  EXPECT_EQ(swap_and_list_hosts(), "held new0 new1");
}

TEST_F(HostReplacementTest, SingleHostSliceIsMatchedByNameOnlyIfNameIsUnique) {
  add_machine("old");
  put_reservation("job", kGpuSpec);
  kill_host("old");
  add_machine("new", "192.0.2.8");
  EXPECT_EQ(get_slice_state("new"), "in_use");
  add_machine("third", "192.0.2.9");
  fleet.run_tick();
  EXPECT_EQ(get_slice_state("new"), "ready");
  EXPECT_EQ(get_slice_state("third"), "ready");
}

TEST_F(HostReplacementTest, HostCordonAppliesToNewHostIdUntilRemoved) {
  add_machine("old");
  fleet.get_state().cordon_host("old", make_cordon());
  kill_host("old");
  fleet->forget_host("old");
  restart_registry();
  add_machine("new");
  add_machine("other", "192.0.2.8");
  EXPECT_EQ(get_slice_state("new"), "draining");
  EXPECT_EQ(get_slice_state("other"), "ready");
  fleet.get_state().cordon_host("old", nullptr);
  EXPECT_EQ(get_slice_state("new"), "ready");
}

TEST_F(HostReplacementTest, SliceCordonAppliesToRecreatedSingleHostSliceUntilRemoved) {
  add_machine("old");
  const std::string slice_id = fleet.find_slice("node")->id;
  fleet.get_state().cordon_slice(slice_id, make_cordon());
  kill_host("old");
  add_machine("new", "192.0.2.8");
  EXPECT_EQ(get_slice_state("new"), "draining");
  fleet.get_state().cordon_slice(slice_id, nullptr);
  EXPECT_EQ(get_slice_state("new"), "ready");
}

TEST_F(HostReplacementTest, InferredChipCountPersistsUntilHostIsForgotten) {
  Report all_chips_report = make_host_report("g", "g", 0, kGpuHost);
  all_chips_report.slice->is_inferred = true;
  Report missing_chip_report = make_host_report("g", "g", 0, {"h100-3", std::nullopt, 1, 3, true});
  missing_chip_report.slice->is_inferred = true;
  fleet.put_report(all_chips_report);
  restart_registry();
  fleet.put_report(missing_chip_report);
  EXPECT_EQ(fleet.find_slice("g")->format_summary(),
            "worker 0 (g) has 3 of 4 chips (the highest count seen on this host)");

  fleet->forget_host("g");
  fleet.put_report(all_chips_report);
  ASSERT_TRUE(fleet->take_forgotten_flag("g"));
  fleet.put_report(missing_chip_report);
  EXPECT_EQ(fleet.find_slice("g")->state, SliceState::kReady);
}

}  // namespace
}  // namespace slicewatch
