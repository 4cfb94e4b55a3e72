#include <sys/inotify.h>

#include <csignal>
#include <list>

#include "probes/process/holders.h"
#include "protocol/report_json.h"
#include "tests/support/checks.h"
#include "tests/support/chip_lines.h"
#include "tests/support/mock_host.h"
#include "tests/support/reports.h"

namespace slicewatch {
namespace {

TEST(ProbeCommand, FindsEveryGenerationByPciId) {
  for (const auto& [generation, model] : Fields{{"v2", "v2"},
                                                {"v3", "v3"},
                                                {"v4", "v4"},
                                                {"v5e", "v5litepod"},
                                                {"v5p", "v5p"},
                                                {"v6e", "v6e"},
                                                {"7x", "tpu7x"},
                                                {"8i", "tpu8i"},
                                                {"8t", "tpu8t"}}) {
    EXPECT_THAT(format_chips(MockHost().add_tpus(generation, 2).run_probe()),
                ElementsAre("04.0 tpu " + model + " ok idle", "05.0 tpu " + model + " ok idle"));
  }
}

TEST(ProbeCommand, NodeNameAloneDoesNotIdentifyTpu) {
  MockHost host;
  host.add_function({"0000:00:01.0", 0x1ae0, 0x0042, "vfio-pci", 0x020000});
  host.add_vfio_node("0000:00:01.0", 0);
  host.add_function({"0000:00:02.0", 0x15b3, 0xc2d5, "vfio-pci", 0x080100});
  host.add_vfio_node("0000:00:02.0", 1);
  host.add_function({"0000:00:03.0", 0x8086, 0x7d1d, "intel_vpu", 0x120000});
  host.add_node("accel/accel0", "0000:00:03.0");
  host.add_node("accel1");
  const Report report = host.run_probe();
  EXPECT_THAT(report.chips, IsEmpty());
  EXPECT_THAT(get_problem_codes(report), ElementsAre("no_accelerator"));
  EXPECT_GT(report.cpu_count, 0);
  EXPECT_GT(report.memory_bytes, 0);
}

TEST(ProbeCommand, MissingNodeFailsOnlyItsChip) {
  for (const bool are_nodes_in_sysfs : {true, false}) {
    MockHost host;
    host.add_tpus("v4", 3, are_nodes_in_sysfs);
    std::filesystem::remove(host.get_path("dev/accel1"));
    host.add_process(70, "python", "/dev/accel2");
    EXPECT_THAT(format_chips(host.run_probe()),
                ElementsAre("04.0 tpu v4 ok idle", "05.0 tpu v4 failed idle (no device node)",
                            "06.0 tpu v4 ok busy python (pid 70)"));
  }
}

TEST(ProbeCommand, SysfsLinkAssignsNodeToChip) {
  MockHost host;
  for (const char* address : {"0000:00:04.0", "0000:00:05.0"}) host.add_function({address, 0x1ae0, 0x5e, "tpu"});
  host.add_node("accel0", "0000:00:05.0");
  EXPECT_THAT(format_chips(host.run_probe()), ElementsAre(HasSubstr("failed"), "05.0 tpu v4 ok idle"));
}

TEST(ProbeCommand, ChipRequiresDriverAndAllFunctions) {
  MockHost host;
  host.add_tpus("7x", 2);
  std::filesystem::remove(host.get_path("dev/vfio/11"));
  host.add_function({"0000:00:06.0", 0x1ae0, 0x76, "vfio-pci"});
  host.add_vfio_node("0000:00:06.0", 20);
  host.add_function({"0000:00:07.0", 0x1ae0, 0x6f, ""});
  EXPECT_THAT(format_chips(host.run_probe()),
              ElementsAre("04.0 tpu tpu7x ok idle", "05.0 tpu tpu7x failed idle (no device node)",
                          "06.0 tpu tpu7x failed idle (1 of 2 PCI functions)", "07.0 tpu v6e failed idle (no driver)"));
}

TEST(ProbeCommand, MatchesHoldersByFullPath) {
  MockHost host;
  host.add_tpus("7x", 2);
  host.add_process(70, "train\x1b", "/dev/vfio/10");
  host.add_process(70, "train\x1b", "/dev/vfio/11");
  host.add_process(71, "other", "/dev/vfio/80");
  host.add_process(72, "other", "/dev/vfio/vfio");
  EXPECT_THAT(format_chips(host.run_probe()),
              ElementsAre("04.0 tpu tpu7x ok idle", R"(05.0 tpu tpu7x ok busy train\x1b (pid 70))"));
}

TEST(ProbeCommand, HiddenProcessesLeaveUseUnknown) {
  MockHost host;
  host.add_tpus("v5p", 1);
  std::filesystem::remove_all(host.get_path("proc/1"));
  const Report report = host.run_probe();
  EXPECT_THAT(format_chips(report), ElementsAre("04.0 tpu v5p ok unknown"));
  EXPECT_THAT(get_problem_codes(report), Contains("holders_unreadable"));
}

TEST(HolderScan, FindsProcessInRealProc) {
  const TemporaryDirectory directory;
  const std::string node = write_file(directory / "accel0", "");
  const Process holder({"sh", "-c", "exec sleep 60 <\"$0\"", node});
  ASSERT_WITHIN_TIMEOUT(HolderProbe().find_holders({node}).by_node.at(node),
                        ElementsAre(Holder{holder.get_pid(), "sleep"}));
}

TEST(HolderScan, FindsHolderByDeviceNumber) {
  const TemporaryDirectory directory;
  const std::string node = directory / "accel0";
  std::filesystem::create_symlink("/dev/full", node);
  const Process holder({"sh", "-c", "exec sleep 60 </dev/full"});
  const Process unrelated_process({"sh", "-c", "exec sleep 60 </dev/zero"});
  ASSERT_WITHIN_TIMEOUT(HolderProbe().find_holders({node}).by_node.at(node),
                        ElementsAre(Holder{holder.get_pid(), "sleep"}));
}

TEST(ProbeCommand, FindsChrootHolderByPathIfMountIsUnknown) {
  MockHost host;
  host.add_tpus("v4", 1).add_process(70, "python", "/srv/root/dev/accel0");
  EXPECT_THAT(format_chips(host.run_probe()), ElementsAre("04.0 tpu v4 ok busy python (pid 70)"));
}

TEST(ProbeCommand, FindsHolderWhoseMainThreadHasExited) {
  MockHost host;
  host.add_tpus("v4", 1).add_process(70, "python", "/dev/accel0");
  std::filesystem::create_directories(host.get_path("proc/70/task/71"));
  std::filesystem::rename(host.get_path("proc/70/fd"), host.get_path("proc/70/task/71/fd"));
  EXPECT_THAT(format_chips(host.run_probe()), ElementsAre("04.0 tpu v4 ok busy python (pid 70)"));
}

TEST(ProbeCommand, ContainerReportsIdleOnlyWithContainerOwnsChips) {
  MockHost host;
  host.add_tpus("v4", 1);
  std::filesystem::remove(host.get_path("proc/self/ns/pid"));
  host.add_pid_namespace("pid:[4026532999]");
  EXPECT_THAT(format_chips(host.run_probe()), ElementsAre("04.0 tpu v4 ok unknown"));
  host.environment["SLICEWATCH_CONTAINER_OWNS_CHIPS"] = "true";
  EXPECT_THAT(format_chips(host.run_probe()), ElementsAre("04.0 tpu v4 ok idle"));
}

// Returns a command that opens `file_count` files, and then opens `node` on SIGUSR1.
Arguments make_opener_command(const std::string& node, int file_count) {
  return {"bash", "-c",
          R"(for ((i = 0; i < $1; ++i)); do exec {fd}</dev/null; done; trap 'exec {fd}<"$0"; echo opened' USR1
                           echo ready; while true; do sleep 0.1; done)",
          node, std::to_string(file_count)};
}

TEST(HolderScan, BudgetDelaysOnlyOldHolderWithoutOpenEvent) {
  const TemporaryDirectory directory;
  const std::string node = write_file(directory / "accel0", "");
  const std::string unwatched_node = directory / "accel1";
  std::list<Process> processes;
  for (int i = 0; i < 12; ++i) processes.emplace_back(make_opener_command(i == 0 ? node : unwatched_node, 900));
  for (const Process& process : processes) ASSERT_WITHIN_TIMEOUT(process.read_stdout(), "ready\n");
  HolderProbe probe;
  const auto is_holder = [&](const Process& process, const std::string& path) {
    return std::ranges::contains(probe.find_holders({node, unwatched_node}).by_node.at(path), process.get_pid(),
                                 &Holder::pid);
  };
  const auto trigger_open = [](const Process& process) {
    process.send_signal(SIGUSR1);
    ASSERT_WITHIN_TIMEOUT(process.read_stdout(), "ready\nopened\n");
  };
  ASSERT_FALSE(is_holder(processes.front(), node));
  trigger_open(processes.front());
  EXPECT_TRUE(is_holder(processes.front(), node));

  // A file that is created after the last scan has no inotify watch, like a container's copy of a node.
  const Process recent_process(make_opener_command(unwatched_node, 1));
  ASSERT_WITHIN_TIMEOUT(recent_process.read_stdout(), "ready\n");
  ASSERT_FALSE(is_holder(recent_process, unwatched_node));
  write_file(unwatched_node, "");
  trigger_open(recent_process);
  trigger_open(processes.back());
  EXPECT_TRUE(is_holder(recent_process, unwatched_node));
  ASSERT_WITHIN_TIMEOUT(is_holder(processes.back(), unwatched_node), true);
}

TEST(HolderScan, FindsNewProcessImmediatelyAndReplacedDescriptorLater) {
  const TemporaryDirectory directory;
  const std::string node = directory / "accel0";
  const Process existing_process(
      {"bash", "-c",
       R"(exec 3</dev/null; trap 'exec 3<"$0"; echo opened' USR1; echo ready; while :; do read -rt 0.01 <> <(:); done)",
       node});
  ASSERT_WITHIN_TIMEOUT(existing_process.read_stdout(), "ready\n");
  HolderProbe probe;
  // The node is recreated after each scan, so it has no inotify watch, like a container's copy of a node.
  const auto scan_holders = [&] {
    std::filesystem::remove(node);
    const auto holders = probe.find_holders({node}).by_node.at(node);
    write_file(node, "");
    return holders;
  };
  for (int scan_index = 0; scan_index < 3; ++scan_index) ASSERT_THAT(scan_holders(), IsEmpty());
  {
    const Process new_process({"bash", "-c", R"(exec 3<"$0"; echo opened; exec sleep 60)", node});
    ASSERT_WITHIN_TIMEOUT(new_process.read_stdout(), "opened\n");
    EXPECT_THAT(scan_holders(), ElementsAre(testing::Field(&Holder::pid, new_process.get_pid())));
  }
  EXPECT_THAT(scan_holders(), IsEmpty());
  existing_process.send_signal(SIGUSR1);
  ASSERT_WITHIN_TIMEOUT(existing_process.read_stdout(), "ready\nopened\n");
  ASSERT_WITHIN_TIMEOUT(scan_holders(), ElementsAre(Holder{existing_process.get_pid(), "bash"}));
}

TEST(ProbeCommand, NeverOpensADeviceNode) {
  MockHost host;
  host.add_tpus("v4", 1);
  const FileDescriptor inotify(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  ASSERT_GE(inotify_add_watch(inotify.get(), host.get_path("dev/accel0").c_str(), IN_OPEN), 0);
  inotify_event event{};
  EXPECT_THAT(format_chips(host.run_probe()), ElementsAre("04.0 tpu v4 ok idle"));
  EXPECT_EQ(read(inotify.get(), &event, sizeof event), -1);
  read_file(host.get_path("dev/accel0"));
  EXPECT_GT(read(inotify.get(), &event, sizeof event), 0) << "the inotify watch does not work";
}

TEST(ProbeCommand, HungReadReportsProbeStalled) {
  MockHost host;
  host.add_tpus("v4", 1).use_fast_clock().add_process(70, "python", "/dev/accel0");
  const auto blocking_file = MockHost::make_blocking_file(host.get_path("proc/70/comm"));
  EXPECT_THAT(get_problem_codes(host.run_probe()), Contains("probe_stalled"));
}

TEST(ProbeCommand, HostIdIsStableAndDiffersBetweenClones) {
  const MockHost first_host;
  const MockHost second_host;
  write_file(first_host.get_path("sys/class/dmi/id/product_uuid"), "4C4C4544-0031-3510-8051-B4C04F4A3432\n");
  write_file(second_host.get_path("sys/class/dmi/id/product_uuid"), "4C4C4544-0031-3510-8051-B4C04F4A3433\n");
  EXPECT_EQ(first_host.run_probe().host_id, first_host.run_probe().host_id);
  EXPECT_NE(first_host.run_probe().host_id, second_host.run_probe().host_id);
}

TEST(ProbeCommand, PrintsTextReport) {
  MockHost host;
  host.environment.insert({{"TPU_NAME", "a"}, {"TPU_WORKER_ID", " 1\r"}, {"TPU_ACCELERATOR_TYPE", "'v5p-16'"}});
  EXPECT_THAT(host.add_tpus("v5p", 3).run_cli({"probe"}).out,
              AllOf(HasSubstr("a, worker 1"), HasSubstr("3 v5p, 1 missing")));
}

}  // namespace
}  // namespace slicewatch
