#include "tests/support/checks.h"
#include "tests/support/chip_lines.h"
#include "tests/support/gpu_host.h"
#include "tests/support/reports.h"

namespace slicewatch {
namespace {

// Applies `nvml_config` to the second of two H100s and returns its status. Verifies that the first is unaffected.
std::string probe_second_gpu(const std::string& nvml_config) {
  const GpuHost host(2, kH100, "links 18");
  host.configure_gpu(1, nvml_config);
  const auto chips = format_chips(host.run_probe());
  EXPECT_EQ(chips.at(0), "00.0 gpu h100 ok idle") << nvml_config;
  return chips.at(1).substr(std::string_view("00.0 gpu h100 ").size());
}

TEST(Gpu, ReportsChipInfoAndSingleHostSlice) {
  const GpuHost host(2, kH100, "links 18\nfabric 3\nclique 0");
  const Report report = host.run_probe();
  EXPECT_EQ(report.chips.at(1).info.get_entries(), (ChipInfo::Entries{{"name", "NVIDIA Test 1"},
                                                                      {"uuid", "GPU-1"},
                                                                      {"node", "/dev/nvidia1"},
                                                                      {"memory_bytes", std::int64_t{80} << 30U},
                                                                      {"nvlinks", 18}}));
  EXPECT_EQ(report.slice,
            (Membership{report.hostname, report.host_id, {"h100-2", std::nullopt, 1, 2, false}, std::nullopt, true}));
  EXPECT_THAT(report.problems, IsEmpty());
  EXPECT_EQ(host.read_nvml_log(), "start\nstop\n");
}

TEST(Gpu, ReportsEachFaultWithoutAffectingOtherGpus) {
  for (const auto& [nvml_config, expected] :
       Fields{{"fail_handle 15", "failed unknown (NVML error 15: the GPU is lost)"},
              {"fail_handle 999", "failed unknown (NVML error 999)"},
              {"fail_handle 4", "unknown unknown (NVML error 4: no permission)"},
              {"fail_memory 15", "failed idle (NVML error 15: the GPU is lost)"},
              {"fail_ecc 999", "unknown idle (NVML error 999)"},
              {"fail_ecc 4", "unknown idle (NVML error 4: no permission)"},
              {"fail_memory 16\nfail_ecc 999", "failed idle (NVML error 16: the GPU needs a reset)"},
              {"fail_processes 6", "unknown unknown (NVML error 6: not found)"},
              {"fabric 2\nlinks 0", "unknown idle (fabric registration has not finished)"},
              {"ecc 2", "failed idle (2 uncorrected ECC errors)"},
              {"remap_failed 1", "failed idle (a memory row could not be remapped)"},
              {"recovery 2", "failed idle (the driver requests a reboot)"},
              {"links 17", "failed idle (17 of 18 NVLinks are up)"},
              {"fabric 2", "unknown idle (fabric registration has not finished)"},
              {"fabric 3\nfabric_status 999", "failed idle (fabric registration failed with NVML error 999)"},
              {"fabric 3\nfabric_summary 2", "failed idle (the NVLink fabric is unhealthy)"},
              {"fabric 3\nfabric_version 2\nfabric_mask 16", "failed idle (the NVLink fabric is unhealthy)"}}) {
    EXPECT_EQ(probe_second_gpu(nvml_config), expected);
  }
}

TEST(Gpu, UnsupportedQueriesAndBenignValuesAreHealthy) {
  for (const char* nvml_config : {"fail_ecc 3\necc 5", "fail_recovery 3\nrecovery 1", "mig 1\nlinks 0\nfail_rows 3",
                                  "fabric 3\nfabric_version 2\nfabric_mask 426"}) {
    EXPECT_EQ(probe_second_gpu(nvml_config), "ok idle") << nvml_config;
  }
}

TEST(Gpu, OnlyFullBoardRequiresAllNvlinks) {
  for (const char* nvml_config : {"links 0", "links 6"})
    EXPECT_THAT(format_chips(GpuHost(2, kH100, nvml_config).run_probe()), Each(HasSubstr("ok idle")));
  const GpuHost board(8, kH100, "links 0");
  EXPECT_THAT(format_chips(board.run_probe()), Each(HasSubstr("0 of 18 NVLinks are up")));
  EXPECT_THAT(
      format_chips(board.run_probe({"--config", write_file(board.get_path("agent.toml"), "check_nvlink = false")})),
      Each(HasSubstr("ok idle")));
}

TEST(Gpu, OnlyComputeProcessesMakeGpuBusy) {
  GpuHost host(5, kH100);
  host.add_process(50, "nvidia-persiste", "/dev/nvidia0");
  host.add_process(60, "nvidia-cuda-mps", "/dev/nvidia1");
  host.add_process(70, "python", "/dev/nvidia2");
  host.configure_gpu(1, "processes 60");
  host.configure_gpu(2, "processes 70 4000000");
  host.configure_gpu(3, "processes 60\nmps_clients 70");
  host.configure_gpu(4, "mig 1\nfail_processes 4");
  const Report report = host.run_probe();
  EXPECT_THAT(format_chips(report), ElementsAre("00.0 gpu h100 ok idle", "00.0 gpu h100 ok idle",
                                                "00.0 gpu h100 ok busy python (pid 70) a process (pid 4000000)",
                                                "00.0 gpu h100 ok busy python (pid 70)", "00.0 gpu h100 ok unknown"));
  EXPECT_THAT(get_problem_codes(report), ElementsAre("gpu_use_unreadable"));
}

TEST(Gpu, OldDriverWithMissingSymbolsIsSupported) {
  GpuHost host(1, kGb200, "processes 4000000 4000001\nfabric 3\ncluster 171\nclique 7");
  host.environment["SLICEWATCH_NVML_LIBRARY"] = FAKE_OLD_NVML;
  const Report report = host.run_probe();
  EXPECT_THAT(format_chips(report), ElementsAre("00.0 gpu gb200 ok busy a process (pid 4000000)"));
  EXPECT_EQ(report.slice->name, "abababab-abab-abab-abab-abababababab.7");
}

TEST(Gpu, MissingNvmlReportsUnknownHealth) {
  for (const auto& [nvml_config, expected_message] : Fields{
           {"", "cannot load NVML"}, {"fail_init 18", "differ in version"}, {"crash init", "terminated by signal"}}) {
    GpuHost host(1, kH100);
    host.configure_library(nvml_config);
    if (nvml_config.empty()) host.environment["SLICEWATCH_NVML_LIBRARY"] = host.get_path("absent.so");
    const Report report = host.run_probe();
    EXPECT_THAT(format_chips(report), ElementsAre("00.0 gpu h100 unknown unknown (NVML has not responded)"));
    EXPECT_THAT(report.problems, ElementsAre(testing::Field(&Problem::message, HasSubstr(expected_message))));
  }
}

TEST(Gpu, HungGpuDoesNotAffectOtherGpus) { EXPECT_EQ(probe_second_gpu("hang ecc"), "unknown unknown (probe stalled)"); }

TEST(Gpu, DetectsMismatchBetweenBusAndDriver) {
  GpuHost host(4, kH100);
  write_file(host.get_function_directory(GpuHost::get_address(0)) / "config", std::string(64, '\xff'));
  write_file(host.get_function_directory(GpuHost::get_address(1)) / "config", std::string(64, '\xff'));
  write_file(host.get_function_directory(GpuHost::get_address(1)) / "power/runtime_status", "suspended\n");
  std::filesystem::remove_all(host.get_path("proc/driver/nvidia/gpus") / GpuHost::get_address(2));
  write_file(host.get_path("proc/driver/nvidia/gpus") / GpuHost::get_address(3) / "information",
             "GPU Excluded:\t Yes\n");
  host.add_function({"0000:20:00.0", 0x10de, kH100, "", 0x030200});
  host.add_function({"0000:21:00.0", 0x10de, kH100, "nouveau", 0x030200});
  EXPECT_THAT(format_chips(host.run_probe()),
              ElementsAre(HasSubstr("failed unknown (fell off the bus)"), HasSubstr("ok idle"),
                          HasSubstr("unknown to the driver"), HasSubstr("excluded"), HasSubstr("(no driver)"),
                          HasSubstr("(bound to nouveau)")));
}

TEST(Gpu, IgnoresNonAcceleratorFunctions) {
  GpuHost host(1, kH100);
  for (const MockFunction& function :
       std::vector<MockFunction>{{"0000:01:00.0", 0x10de, 0x22a3, "nvidia-nvswitch", 0x068000},
                                 {"0000:02:00.0", 0x102b, 0x0536, "mgag200", 0x030000},
                                 {"0000:03:00.0", 0x10de, 0x128b, "nouveau", 0x030000},
                                 {"0000:03:00.1", 0x10de, 0x0e0f, "snd_hda_intel", 0x040300},
                                 {"0000:04:00.0", 0x1022, 0x1502, "amdxdna", 0x118000},
                                 {"0000:05:00.0", 0x1002, 0x164e, "amdgpu", 0x030000},
                                 {"0000:06:00.0", 0x1d0f, 0xec20, "ena", 0x020000},
                                 {"0000:10:00.4", 0x10de, kH100, "", 0x030200}}) {
    host.add_function(function);
  }
  write_file(host.get_function_directory("0000:03:00.0") / "boot_vga", "1\n");
  std::filesystem::create_symlink("../0000:10:00.0", host.get_function_directory("0000:10:00.4") / "physfn");
  EXPECT_THAT(format_chips(host.run_probe()), ElementsAre("00.0 gpu h100 ok idle"));
}

TEST(Gpu, EachModelHasCountLabel) {
  GpuHost host(2, 0x27b8);
  host.add_gpu(2, 0x20b5);
  host.add_gpu(3, 0x2fff);
  const Report report = host.run_probe();
  EXPECT_EQ(report.slice->shape.pod_type, "a100-l4-test1-4");
  EXPECT_THAT(report.labels,
              testing::IsSupersetOf(Labels{
                  {"slicewatch/count-l4", "2"}, {"slicewatch/count-a100", "1"}, {"slicewatch/count-test1", "1"}}));
}

TEST(OtherChips, AmdPartitionsAreOneChip) {
  MockHost host;
  host.add_node("kfd");
  for (const int gpu_index : {0, 1}) {
    host.add_function({GpuHost::get_address(gpu_index), 0x1002, 0x74a1, "amdgpu", 0x120000});
    host.add_node(fmt::format("dri/renderD{}", 128 + (8 * gpu_index)), GpuHost::get_address(gpu_index));
  }
  const Path topology_directory = host.get_path("sys/class/kfd/kfd/topology/nodes");
  write_file(topology_directory / "0/properties", "cpu_cores_count 48\nsimd_count 0\n");
  for (const int partition : {0, 1}) {
    write_file(topology_directory / std::to_string(1 + partition) / "properties",
               fmt::format("simd_count 152\nlocation_id {}\ndomain 0\ndrm_render_minor {}\n", 0x1000 + partition,
                           128 + partition));
  }
  host.add_node("dri/renderD129");
  host.add_node("dri/renderD130");
  host.add_process(70, "python", "/dev/dri/renderD129");
  host.add_process(71, "gpuagent", "/dev/dri/renderD136");
  const Report report = host.run_probe();
  EXPECT_THAT(format_chips(report), ElementsAre("00.0 gpu mi300x ok busy python (pid 70)", "00.0 gpu mi300x ok idle"));
  EXPECT_EQ(report.chips.at(0).info.get_entries(), (ChipInfo::Entries{{"partitions", 2}}));
  EXPECT_EQ(report.slice->shape.pod_type, "mi300x-2");
  std::filesystem::remove(host.get_path("dev/kfd"));
  EXPECT_THAT(format_chips(host.run_probe()), Each(HasSubstr("(no /dev/kfd)")));
}

TEST(OtherChips, GaudiAndNeuronCheckDriverNodeAndHolders) {
  for (const auto& [function, node_prefix, model] : std::vector<std::tuple<MockFunction, std::string, std::string>>{
           {{"", 0x1da3, 0x1020, "habanalabs", 0x120000}, "accel/accel", "gaudi2"},
           {{"", 0x1d0f, 0x7164, "neuron-driver", 0x088000}, "neuron", "trn1"}}) {
    MockHost host;
    for (int chip_index = 0; chip_index < 4; ++chip_index) {
      host.add_function({GpuHost::get_address(chip_index), function.vendor, function.device,
                         chip_index == 3 ? "" : function.driver, function.pci_class});
      if (chip_index < 2)
        host.add_node(node_prefix + std::to_string(chip_index),
                      model == "gaudi2" ? GpuHost::get_address(chip_index) : "");
    }
    host.add_process(70, "python", "/dev/" + node_prefix + "1");
    const std::string line_prefix = "00.0 npu " + model;
    EXPECT_THAT(format_chips(host.run_probe()),
                ElementsAre(line_prefix + " ok idle", line_prefix + " ok busy python (pid 70)",
                            line_prefix + " failed idle (no device node)", line_prefix + " failed idle (no driver)"));
  }
}

}  // namespace
}  // namespace slicewatch
