#include "agent/collect/metadata_probes.h"
#include "probes/kernel/kernel_log.h"
#include "tests/support/chip_lines.h"
#include "tests/support/facts.h"
#include "tests/support/reports.h"
#include "util/time.h"

namespace slicewatch {
namespace {

constexpr std::uint16_t kH100Id = 0x2330;
constexpr std::uint16_t kGb200Id = 0x2941;

// Returns the facts of a host named "node" with idle GPUs in `domain`, starting at 0000:10:00.0.
Facts make_gpu_host_facts(std::uint16_t device_id, int gpu_count, const std::string& domain = "") {
  Facts facts{.system = {.hostname = "node"}};
  for (int index = 0; index < gpu_count; ++index) {
    const std::string address = fmt::format("0000:1{}:00.0", index);
    facts.devices.functions.push_back(
        {.address = address, .vendor = 0x10de, .device = device_id, .pci_class = 0x030200, .driver = "nvidia"});
    facts.nvml.gpus[address] = {.uuid = fmt::format("GPU-{}", index),
                                .minor = 7 - index,
                                .is_current = true,
                                .process_count = 0,
                                .fabric_state = nvml::kFabricCompleted,
                                .domain = domain};
  }
  return facts;
}

// Returns `facts` with the host state that results from `previous_facts`.
Facts inherit_host_state(const Facts& previous_facts, Facts facts) {
  facts.host_state = assess_host(previous_facts).host_state;
  return facts;
}

TEST(GpuCount, PrecedenceIsSettingsThenMachineTypeThenMaximumDetected) {
  Facts facts = inherit_host_state(make_gpu_host_facts(kH100Id, 4), make_gpu_host_facts(kH100Id, 3));
  EXPECT_EQ(format_membership(facts), "node in HOST: h100-4 on 1 host of 4 chips");
  EXPECT_TRUE(build_report(facts).slice->is_inferred);
  facts.metadata.values["instance/machine-type"] = "projects/1/machineTypes/a3-highgpu-8g";
  EXPECT_EQ(format_membership(facts), "node in HOST: h100-8 on 1 host of 8 chips");
  EXPECT_FALSE(build_report(facts).slice->is_inferred);
  facts.settings.slice.chips_per_host = 3;
  EXPECT_THAT(build_report(facts).problems, IsEmpty());
}

TEST(GpuCount, MachineTypeDeterminesModelAndCountWithoutGpus) {
  for (const auto& [machine, pod_type] : Fields{{"a2-megagpu-16g", "a100-16"},
                                                {"a3-ultragpu-8g-nolssd", "h200-8"},
                                                {"a4-highgpu-8g", "b200-8"},
                                                {"g2-standard-32", "l4-1"},
                                                {"g2-standard-24", "l4-2"},
                                                {"g4-standard-384", "rtxpro6000-8"},
                                                {"n1-standard-8", "no slice"}}) {
    EXPECT_THAT(format_membership({.system = {.hostname = "node"}, .metadata = {{{"instance/machine-type", machine}}}}),
                HasSubstr(pod_type));
  }
}

TEST(GpuCount, LabelsAreStableWhenGpuIsLostOrUnnamed) {
  Facts mixed = make_gpu_host_facts(kH100Id, 3);
  mixed.devices.functions[0].device = 0x2fff;
  mixed.nvml.gpus.begin()->second.name = "NVIDIA GeForce RTX 9090";
  const Labels labels = build_report(mixed).labels;
  EXPECT_EQ(get_label_value(labels, kPodTypeLabel), "h100-rtx9090-3");
  Facts later_facts = inherit_host_state(mixed, mixed);
  later_facts.nvml.gpus.clear();
  EXPECT_EQ(build_report(later_facts).labels, labels);
  later_facts.devices.functions.clear();
  EXPECT_EQ(build_report(later_facts).labels, labels);
}

TEST(GpuCount, ConsoleCardDoesNotReplaceLostGpu) {
  Facts complete = make_gpu_host_facts(kH100Id, 2);
  complete.devices.functions[0].device = 0x1fb2;
  complete.devices.functions[0].is_boot_console = true;
  Facts degraded = inherit_host_state(complete, complete);
  degraded.devices.functions.pop_back();
  EXPECT_EQ(format_membership(degraded), "node in HOST: h100-1 on 1 host of 1 chip");
  EXPECT_THAT(build_report(degraded).chips, IsEmpty());
}

TEST(GpuCount, PodTypeWithoutNameDeclaresSingleHostAndIsComparedWithChips) {
  Facts facts = make_gpu_host_facts(0x2fff, 7);
  facts.nvml.gpus.begin()->second.name = "Tesla V100S-PCIE-32GB";
  EXPECT_FALSE(parse_accelerator_type(build_report(facts).slice->shape.pod_type).is_tpu());
  facts.settings.slice.pod_type = parse_accelerator_type("t4-8");
  EXPECT_EQ(format_membership(facts), "node in HOST: t4-8 on 1 host of 8 chips");
  EXPECT_THAT(get_problem_codes(build_report(facts)), ElementsAre("wrong_model", "missing_chips"));
}

TEST(GpuCount, CloneIgnoresCopiedHostState) {
  Facts clone = inherit_host_state(make_gpu_host_facts(kGb200Id, 4, "rack.1"), make_gpu_host_facts(kH100Id, 2));
  clone.machine.hostname = "clone";
  EXPECT_EQ(format_membership(clone), "node in HOST: h100-2 on 1 host of 2 chips");
}

TEST(NvlinkDomainCheck, TrayIsSingleHostSliceOnlyIfDeclared) {
  EXPECT_EQ(format_membership(make_gpu_host_facts(kGb200Id, 3, "rack.1")),
            "rack.1 in : gb200-72 on 18 hosts of 4 chips, unranked");
  Facts unregistered = make_gpu_host_facts(kGb200Id, 4);
  EXPECT_EQ(format_membership(unregistered), "no slice");
  unregistered.settings.slice.hosts = 1;
  EXPECT_EQ(format_membership(unregistered), "node in HOST: gb200-4 on 1 host of 4 chips");
  EXPECT_THAT(format_chips(build_report(unregistered)), Each(HasSubstr("ok idle")));
}

TEST(NvlinkDomainCheck, SavedDomainIsKeptWithUnknownHealth) {
  const Facts registered = make_gpu_host_facts(kGb200Id, 2, "rack.1");
  const Facts disconnected = inherit_host_state(registered, make_gpu_host_facts(kGb200Id, 2));
  EXPECT_EQ(format_membership(disconnected), format_membership(registered));
  EXPECT_THAT(format_chips(build_report(disconnected)), Each(HasSubstr("unknown idle (not in an NVLink domain)")));
  EXPECT_THAT(format_membership(inherit_host_state(registered, make_gpu_host_facts(kGb200Id, 2, "rack.2"))),
              StartsWith("rack.2"));

  Facts split = inherit_host_state(registered, registered);
  split.nvml.gpus.rbegin()->second.domain = "rack.2";
  EXPECT_EQ(format_membership(split), format_membership(registered));
  EXPECT_THAT(format_chips(build_report(split)), ElementsAre(HasSubstr("ok idle"), HasSubstr("unknown idle")));
}

TEST(DeclaredGroup, IsRankedIfItHasWorkerIds) {
  Facts facts = make_gpu_host_facts(kH100Id, 8);
  facts.settings.slice = {.name = "pod", .pod_type = parse_accelerator_type("h100-32")};
  EXPECT_EQ(format_membership(facts), "pod in : h100-32 on 4 hosts of 8 chips, unranked");
  facts.settings.slice = {.name = "pod", .scope = "dc1", .hosts = 2, .worker_id = 1};
  EXPECT_EQ(format_membership(facts), "pod in dc1: h100-16 on 2 hosts of 8 chips, worker 1");
}

TEST(Xid, ParsesEveryFormatOnlyFromDriverMessages) {
  EXPECT_EQ(parse_xid("NVRM: Xid (PCI:0000:9b:00): 79, GPU has fallen off the bus."), (Xid{"0000:9b:00", 79}));
  EXPECT_EQ(parse_xid("NVRM: Xid (PCI:0000:01:00 GPU-I:05 GPU-CI:00): 95, pid=7"), (Xid{"0000:01:00", 95}));
  EXPECT_EQ(parse_xid("NVRM: Xid (0008:06:00): 149, NETIR Fatal   XC0 i0 Link 00"), (Xid{"0008:06:00", 149, true}));
  EXPECT_EQ(parse_xid("NVRM: Xid (PCI:0008:06:00): 145, RLW Nonfatal XC0"), (Xid{"0008:06:00", 145}));
  EXPECT_EQ(
      parse_xid(R"(NVRM: The NVIDIA GPU 0000:41:00.0\x0aNVRM: (PCI ID: 10de:2330) has\x0aNVRM: fallen off the bus)"),
      (Xid{"0000:41:00", 79}));
  for (const char* line : {"audit: name=\"NVRM: Xid (PCI:0000:9b:00): 79\"", "NVRM: Xid (PCI:zz): 79",
                           "NVRM: Xid (PCI:0000:9b:00): ", "NVRM: loading 595.45.04"}) {
    EXPECT_EQ(parse_xid(line), std::nullopt) << line;
  }
  EXPECT_EQ(parse_pci_slot("03F8F31A:9B:00.0"), "3f8f31a:9b:00");
  EXPECT_EQ(parse_pci_slot("9b:00.0"), "0000:9b:00");
}

TEST(Xid, FatalCodesAreConfigurable) {
  Facts facts = make_gpu_host_facts(kH100Id, 3);
  facts.kernel_log.xids = {{"a", {"0000:10:00", 94}}, {"b", {"0000:11:00", 119}}, {"c", {"0000:12:00", 149, true}}};
  EXPECT_THAT(format_chips(build_report(facts)),
              ElementsAre(HasSubstr("ok"), HasSubstr("(Xid 119)"), HasSubstr("(Xid 149)")));
  facts.settings.fatal_xids = {94};
  EXPECT_THAT(format_chips(build_report(facts)),
              ElementsAre(HasSubstr("(Xid 94)"), HasSubstr("ok"), HasSubstr("(Xid 149)")));
}

TEST(Marks, MatchChipByAddressUuidOrNodeOrApplyToAllChips) {
  Facts facts = make_gpu_host_facts(kH100Id, 2);
  const auto format_chips_with_mark = [&](const std::string& chip) {
    facts.marks.files = {{{MarkState::kFailed, "dcgm"}, chip}};
    return format_chips(build_report(facts));
  };
  for (const char* chip : {"00000000:11:00.0", "gpu-1", "/dev/nvidia6"})
    EXPECT_THAT(format_chips_with_mark(chip), ElementsAre(HasSubstr("ok"), HasSubstr("marked failed by dcgm")));
  EXPECT_THAT(format_chips_with_mark("1"), Each(HasSubstr("failed")));
  EXPECT_THAT(get_problem_codes(build_report(facts)), ElementsAre("invalid_mark"));
  facts.marks = {.errors = {"not valid TOML"}};
  EXPECT_THAT(format_chips(build_report(facts)), Each(HasSubstr("unknown idle (a mark cannot be read)")));
}

TEST(Maintenance, IsImminentOnlyNearOrDuringWindow) {
  const auto evaluate_maintenance = [](const std::string& upcoming, const char* now) {
    return to_string(build_report({.system = {.wall_time = parse_rfc3339(now)},
                                   .upcoming_maintenance = parse_upcoming_maintenance(upcoming)})
                         .maintenance);
  };
  const std::string window =
      R"({"maintenance_status": "PENDING", "window_start_time": "2027-06-12T16:00:00+00:00", "window_end_time": "2027-06-12T20:00:00+00:00"})";
  EXPECT_EQ(evaluate_maintenance(window, "2027-06-12T14:59:00Z"), "scheduled");
  EXPECT_EQ(evaluate_maintenance("Upcoming maintenance: " + window, "2027-06-12T15:00:00Z"), "imminent");
  EXPECT_EQ(evaluate_maintenance(window, "2027-06-13T00:00:00Z"), "scheduled");
  EXPECT_EQ(evaluate_maintenance(R"({"maintenanceStatus": "ONGOING"})", "2027-01-01T00:00:00Z"), "imminent");
  EXPECT_EQ(evaluate_maintenance("{oops", "2027-01-01T00:00:00Z"), "scheduled");
  for (const char* value : {"", "NONE", "\"NONE\"", R"({"error": "no notifications"})"})
    EXPECT_EQ(evaluate_maintenance(value, "2027-01-01T00:00:00Z"), "none");
}

}  // namespace
}  // namespace slicewatch
