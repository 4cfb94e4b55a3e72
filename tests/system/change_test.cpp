#include <csignal>

#include "os/state_dir.h"
#include "probes/gce/metadata.h"
#include "tests/support/reports.h"
#include "tests/support/running_slice.h"

namespace slicewatch {
namespace {

TEST(Change, UdevEventTriggersFullScan) {
  // Only a process with umockdev's library preloaded can send udev events, so this test re-executes itself.
  if (get_environment_variable("LD_PRELOAD").empty()) {
    const ProcessResult result =
        Process({std::filesystem::read_symlink("/proc/self/exe"), "--gtest_filter=Change.UdevEventTriggersFullScan"},
                {{"LD_PRELOAD", "libumockdev-preload.so.0"}})
            .wait();
    EXPECT_THAT(result.out, HasSubstr("[  PASSED  ] 1 test")) << result.err;
    return;
  }
  const TestRegistry registry;
  MockHost host;
  host.add_tpus("v6e", 1).environment.insert({{"TPU_ACCELERATOR_TYPE", "v6e-1"}, {"TPU_NAME", "a"}});
  const TestAgent agent(host, registry);
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "ready");
  // Only a full scan detects this change.
  std::filesystem::remove(host.get_function_directory("0000:00:04.0") / "iommu_group");
  ASSERT_FOR_DURATION(3s, registry.describe_verdict("a"), "ready");
  host.send_event("0000:00:04.0", "change");
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "broken: failed_chip");
}

TEST_F(RunningSlice, NoticeIsLongPolledAndSurvivesOutageAndRestart) {
  ASSERT_WITHIN_TIMEOUT(first_host.metadata.get_long_poll_count(), 2);
  first_host.metadata.set_value(kMaintenanceEventKey, "TERMINATE_ON_HOST_MAINTENANCE");
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "draining: maintenance 0");
  first_host.metadata.set_value(kMaintenanceEventKey, "NONE");
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "ready");
  EXPECT_THAT(first_host.metadata.get_requested_paths(), Contains(kMaintenanceEventKey).Times(testing::Le(8)))
      << "the agent must long-poll this key";

  first_host.metadata.set_value(kPreemptedKey, "TRUE");
  ASSERT_WITHIN_TIMEOUT(read_file(first_host.agent.get_state_dir() / "preempted.json"), HasSubstr("TRUE"));
  first_host.metadata.mode = MetadataServer::Mode::kUnavailable;
  first_host.agent.get_process().stop(SIGTERM);
  first_host.agent.start();
  ASSERT_WITHIN_TIMEOUT(Json(first_host.agent.get_status()["slice"]["state"]), Json("draining"));
}

TEST_F(FastRunningSlice, MaintenanceWindowDrainsOnlyWhileOngoing) {
  first_host.metadata.set_value(kUpcomingMaintenanceKey,
                                R"({"maintenanceStatus": "PENDING", "windowStartTime": "2999-01-01T00:00:00Z"})");
  ASSERT_WITHIN_TIMEOUT(registry.run_cli({"host", "t1v-n-0a1b2c3d-w-0"}).out,
                        HasSubstr("scheduled, from 2999-01-01T00:00:00Z"));
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "ready");

  first_host.metadata.set_value(kUpcomingMaintenanceKey, R"({"maintenanceStatus": "ONGOING"})");
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "draining: maintenance 0");
  first_host.metadata.set_value(kUpcomingMaintenanceKey,
                                R"({ "error": "no notifications have been received yet, try again later" })");
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "ready");
}

TEST_F(FastRunningSlice, MarksApplyUntilRemovedOrExpired) {
  write_file(first_host.host.get_path("marks/slurm.toml"), "state = 'busy'\nreason = 'job 7'");
  write_file(second_host.host.get_path("marks/drain"), "state = 'cordoned'");
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "draining: cordoned 1, busy 0");
  ASSERT_WITHIN_TIMEOUT(registry.run_cli({"slice", "a"}).out, HasSubstr("is marked busy by slurm: job 7"));
  std::filesystem::remove(first_host.host.get_path("marks/slurm.toml"));
  write_file(second_host.host.get_path("marks/drain"), "state = 'failed'\nchip = '/dev/accel1'\nexpires = '1h'");
  ASSERT_WITHIN_TIMEOUT(registry.run_cli({"slice", "a"}).out,
                        HasSubstr("1 failed chip: 0000:00:05.0 (marked failed by drain)"));
  write_file(second_host.host.get_path("marks/drain"), "state = 'failed'\nchip = '/dev/accel1'\nexpires = '3s'");
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "ready");
}

TEST(Reload, AgentAppliesValidSettingsAndRejectsInvalidSettings) {
  const TestRegistry registry;
  const MockHost host;
  const Path config = write_file(host.get_path("agent.toml"), "subcluster = 'one'");
  TestAgent agent(host, registry, {"--config", config, "--host-id", "h"});
  const auto reload_config = [&](std::string_view text) {
    write_file(config, text);
    agent.get_process().send_signal(SIGHUP);
  };
  const auto get_subcluster = [&] { return Json(registry.get_json("/v1/hosts/h")["labels"][kSubclusterLabel]); };
  ASSERT_WITHIN_TIMEOUT(get_subcluster(), Json("one"));
  reload_config("subcluster = 'two'\nlabls = 1");
  ASSERT_WITHIN_TIMEOUT(agent.get_process().read_stderr(),
                        HasSubstr("keeping the old settings: " + config.string() + ":2: labls"));
  EXPECT_EQ(agent.get_status()["report"]["labels"][kSubclusterLabel], "one");
  reload_config("subcluster = 'two'");
  ASSERT_WITHIN_TIMEOUT(get_subcluster(), Json("two"));
}

TEST(Reload, RegistryAppliesNewTokensAndSettingsAndRejectsInvalidSettings) {
  const TemporaryDirectory directory;
  const Path config = write_file(directory / "registry.toml", "");
  TestRegistry registry({"--config", config});
  const std::string old_token = registry.read_token("reader");
  std::filesystem::remove(registry.get_state_dir() / "tokens/reader");
  write_file(config, "heartbeat_interval = '250ms'\n[slices.expected]");
  registry.get_process().send_signal(SIGHUP);
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("expected"), "broken: missing_worker");
  EXPECT_EQ(http_get(registry.get_url() + "/v1/counts", {{"Authorization", "Bearer " + old_token}}).status, 401);

  write_file(config, "[slices.other]\nhost = 2");
  registry.get_process().send_signal(SIGHUP);
  ASSERT_WITHIN_TIMEOUT(registry.get_process().read_stderr(),
                        HasSubstr("registry.toml:2: slices.other.host: no such setting; the nearest is \"hosts\""));
  EXPECT_EQ(registry.put_report(make_host_report("h", "a", 0)).body, R"({"interval_ms":250,"metrics":true})");
}

}  // namespace
}  // namespace slicewatch
