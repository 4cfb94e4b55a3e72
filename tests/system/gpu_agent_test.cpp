#include <fcntl.h>
#include <sys/file.h>

#include <csignal>
#include <list>

#include "probes/system/system.h"
#include "tests/support/checks.h"
#include "tests/support/gpu_host.h"
#include "tests/support/services.h"

namespace slicewatch {
namespace {

class GpuAgentTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_WITHIN_TIMEOUT(get_verdict(), "ready"); }

  std::string get_verdict() const { return registry.describe_verdict(slice_name); }
  std::string get_slice_details() const { return registry.run_cli({"slice", slice_name}).out; }

  void simulate_reboot() {
    agent.get_process().stop(SIGKILL);
    write_file(host.get_path("proc/sys/kernel/random/boot_id"), "another boot");
    write_file(host.get_path("dev/kmsg"), "");
    agent.start();
  }

  TestRegistry registry{Arguments{}};
  GpuHost host{3, kH100};
  std::string slice_name = read_system_facts().hostname;
  TestAgent agent{host.use_fast_clock(), registry};
};

TEST_F(GpuAgentTest, NvmlErrorFailsGpuUntilCleared) {
  host.configure_gpu(1, "ecc 1");
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "broken: failed_chip");
  host.configure_gpu(1, "ecc 0");
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "ready");
}

TEST_F(GpuAgentTest, HungDriverStartsOneChildAndDelaysNoHeartbeat) {
  host.configure_library("hang init");
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "uncertain: unknown_health, unknown_use");
  ASSERT_WITHIN_TIMEOUT(get_slice_details(), HasSubstr("probe stalled"));
  ASSERT_FOR_DURATION(7000ms / kFastClockFactor, host.read_nvml_log(),
                      testing::MatchesRegex("(start\nstop\n)+start\n"));
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "uncertain: unknown_health, unknown_use");
  host.configure_library("hang none");
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "ready");
}

TEST_F(GpuAgentTest, ReadingsOfHungChildExpire) {
  host.configure_library("hang shutdown");
  ASSERT_WITHIN_TIMEOUT(agent.get_status().dump(), HasSubstr("probe stalled"));
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "uncertain: unknown_health, unknown_use");
}

TEST_F(GpuAgentTest, RestartReusesRecentReadingsAndStartsNoSecondChild) {
  // Readings are reported before they are saved.
  ASSERT_WITHIN_TIMEOUT(std::filesystem::exists(agent.get_state_dir() / "nvml.json"), true);
  agent.get_process().stop(SIGTERM);
  const FileDescriptor hung_child_lock(open((agent.get_state_dir() / "nvml.lock").c_str(), O_RDONLY | O_CLOEXEC));
  ASSERT_EQ(flock(hung_child_lock.get(), LOCK_EX), 0);
  const std::string nvml_log = host.read_nvml_log();
  const auto start_with_typical_duration = [&](Millis duration) {
    Json saved_state = parse_json(read_file(agent.get_state_dir() / "nvml.json"));
    saved_state["value"]["took_ms"] = duration.count();
    write_file(agent.get_state_dir() / "nvml.json", dump_json(saved_state));
    agent.start();
  };
  // A long duration extends the NVML timeout, so the saved readings stay valid even on a slow machine.
  start_with_typical_duration(1min);
  ASSERT_WITHIN_TIMEOUT(Json(agent.get_status()["slice"]["state"]), Json("ready"));
  agent.get_process().stop(SIGTERM);
  start_with_typical_duration(0s);
  ASSERT_WITHIN_TIMEOUT(get_slice_details(), HasSubstr("probe stalled"));
  host.environment["SLICEWATCH_AGENT_STATE_DIR"] = agent.get_state_dir();
  EXPECT_THAT(host.run_cli({"probe"}).out, HasSubstr("probe stalled"));
  EXPECT_EQ(host.read_nvml_log(), nvml_log);
}

TEST_F(GpuAgentTest, GpuLostAcrossRebootIsReportedUntilHostIsForgotten) {
  ASSERT_WITHIN_TIMEOUT(read_file(agent.get_state_dir() / "memory.json"), HasSubstr(GpuHost::get_address(2)));
  host.remove_gpu(1);
  simulate_reboot();
  ASSERT_WITHIN_TIMEOUT(get_slice_details(), HasSubstr("has 2 of 3 chips (the highest count seen on this host)"));
  EXPECT_THAT(registry.run_cli({"host", slice_name}).out, HasSubstr("missing: 0000:11:00.0 (h100)"));

  // Resetting the registry's database does not reset the host state.
  registry.get_process().stop(SIGTERM);
  std::filesystem::remove(registry.get_state_dir() / "registry.db");
  registry.run_command({"reset"});
  registry.start();
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "broken: missing_chips");
  ASSERT_FOR_DURATION(1s, get_verdict(), StartsWith("broken"));

  EXPECT_EQ(registry.run_cli({"forget", slice_name}).status, 0);
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "ready");
  ASSERT_WITHIN_TIMEOUT(Json(registry.get_json("/v1/counts?type=h100-2")["ready"]), Json(1));
}

TEST_F(GpuAgentTest, EmptyStateFilesNeitherHideLostGpuNorStopAgent) {
  agent.get_process().stop(SIGKILL);
  host.remove_gpu(1);
  for (const char* file : {"memory.json", "host-key"}) write_file(agent.get_state_dir() / file, "");
  agent.start();
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "broken: missing_chips");
  ASSERT_WITHIN_TIMEOUT(Json(agent.get_status()["report"]["slice"]["pod_type"]), Json("h100-3"));

  EXPECT_EQ(registry.run_cli({"forget", slice_name}).status, 0);
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "ready");
}

TEST(Xids, XidAfterBackwardClockStepIsNewerThanRepair) {
  const TestRegistry registry;
  GpuHost host(1, kH100);
  host.environment["LD_PRELOAD"] += ":" STEPPED_CLOCK;
  host.environment["STEPPED_CLOCK"] = host.get_path("clock-offset");
  write_file(host.get_path("marks/reset"), "state = 'repaired'");
  const TestAgent agent(host, registry);
  ASSERT_WITHIN_TIMEOUT(Json(registry.get_json("/v1/counts")["ready"]), Json(1));
  std::filesystem::create_symlink("-1", host.get_path("clock-offset"));
  host.append_kernel_log("NVRM: Xid (PCI:0000:10:00): 48, pid=7, An uncorrectable double bit error");
  ASSERT_WITHIN_TIMEOUT(Json(registry.get_json("/v1/counts")["broken"]), Json(1));
  EXPECT_THAT(host.run_cli({"probe"}).out, HasSubstr("Xid 48"));
}

TEST(Xids, XidSavedWithWallTimeFailsGpu) {
  const GpuHost host(1, kH100);
  write_file(host.get_path("proc/sys/kernel/random/boot_id"), "boot");
  write_file(host.get_path("state/xids.json"), R"({"format":1,"boot_id":"boot","value":{"last_sequence":7,"xids":{
      "0000:10:00 048 false":{"slot":"0000:10:00","code":48,"says_fatal":false,"logged_at_ms":1798884000000}}}})");
  EXPECT_THAT(host.run_cli({"probe"}).out, HasSubstr("Xid 48"));
}

TEST_F(GpuAgentTest, FatalXidPersistsUntilRepairOrReboot) {
  host.append_kernel_log("NVRM: Xid (PCI:0000:10:00): 31, pid=7, name=python, Ch 00000008");
  ASSERT_WITHIN_TIMEOUT(Json(agent.get_status()["report"]["chips"][0]["info"]["xids"]), Json("31"));
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "ready");

  host.append_kernel_log("NVRM: Xid (PCI:0000:11:00): 48, pid=7, An uncorrectable double bit error");
  ASSERT_WITHIN_TIMEOUT(get_slice_details(), HasSubstr("0000:11:00.0 (Xid 48)"));
  ASSERT_WITHIN_TIMEOUT(read_file(agent.get_state_dir() / "xids.json"), HasSubstr("0000:11:00"));
  agent.get_process().stop(SIGTERM);
  write_file(host.get_path("dev/kmsg"), "");
  agent.start();
  ASSERT_WITHIN_TIMEOUT(Json(agent.get_status()["slice"]["state"]), Json("broken"));

  write_file(host.get_path("marks/reset"), "state = 'repaired'\nchip = 'GPU-1'");
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "ready");
  host.append_kernel_log("NVRM: Xid (PCI:0000:11:00): 48, again");
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "broken: failed_chip");
  std::filesystem::remove(host.get_path("marks/reset"));
  simulate_reboot();
  ASSERT_WITHIN_TIMEOUT(get_verdict(), "ready");
}

TEST(NvlinkDomain, TraysFormOneSliceWithSizeAndAliasFromRegistry) {
  const TemporaryDirectory directory;
  const Path config = write_file(directory / "registry.toml", "");
  TestRegistry registry({"--config", config});
  const std::string domain = "01010101-0101-0101-0101-010101010101.32766";
  std::list<GpuHost> trays;
  std::list<TestAgent> agents;
  for (const int cluster : {1, 1, 2}) {
    const GpuHost& tray =
        trays.emplace_back(4, kGb200, fmt::format("links 18\nfabric 3\nclique 32766\ncluster {}", cluster));
    agents.emplace_back(tray, registry, Arguments{"--host-id", std::to_string(trays.size())});
  }
  ASSERT_WITHIN_TIMEOUT(registry.run_cli({"slice", domain}).out, HasSubstr("16 of 18 hosts are missing"));
  ASSERT_WITHIN_TIMEOUT(Json(registry.get_json("/v1/counts?type=gb200-72")["total"]), Json(2));

  write_file(config, fmt::format("[slices.\"{}\"]\nalias = 'rack-7'\nhosts = 2", domain));
  registry.get_process().send_signal(SIGHUP);
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("rack-7"), "ready");
  ASSERT_WITHIN_TIMEOUT(
      Json(registry.get_json("/v1/counts?type=gb200-8&selector=slicewatch/slice-name=rack-7")["ready"]), Json(1));
  ASSERT_WITHIN_TIMEOUT(Json(agents.front().get_status()["slice"]["name"]), Json("rack-7"));

  ASSERT_WITHIN_TIMEOUT(read_file(agents.front().get_state_dir() / "memory.json"), HasSubstr(domain));
  agents.front().get_process().stop(SIGKILL);
  write_file(trays.front().get_path("proc/sys/kernel/random/boot_id"), "another boot");
  for (int gpu_index = 0; gpu_index < 4; ++gpu_index) trays.front().configure_gpu(gpu_index, "fabric 2");
  agents.front().start();
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("rack-7"), "uncertain: unknown_health");
}

}  // namespace
}  // namespace slicewatch
