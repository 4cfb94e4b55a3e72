#include "agent/report/host_id.h"
#include "tests/support/facts.h"
#include "tests/support/metadata_server.h"
#include "tests/support/reports.h"

namespace slicewatch {
namespace {

constexpr std::uint16_t kV4 = 0x5e;
constexpr std::uint16_t kV5p = 0x62;
constexpr std::uint16_t kV6e = 0x6f;

Variables make_gce_metadata(const std::string& machine_type, const Variables& attributes = {}) {
  Variables metadata{{"instance/id", "42"},
                     {"instance/name", "vm"},
                     {"instance/zone", "projects/1/zones/z"},
                     {"project/project-id", "p"},
                     {"instance/machine-type", "projects/1/machineTypes/" + machine_type}};
  for (const auto& [key, value] : attributes) metadata["instance/attributes/" + key] = value;
  return metadata;
}

Variables make_container_environment(const std::string& peers) {
  return {{"TPU_ACCELERATOR_TYPE", "v6e-8"}, {"TPU_WORKER_ID", "1"}, {"TPU_WORKER_HOSTNAMES", peers}};
}

TEST(Identity, DerivesTpuVmSlice) {
  const Facts facts = make_tpu_host_facts(kV4, 4, {}, make_tpu_vm_metadata("train_a", 1));
  EXPECT_EQ(format_membership(facts),
            "train_a in example-project/us-central2-b: v4-16 2x2x2 on 2 hosts of 4 chips, worker 1");
  const Report report = build_report(facts);
  EXPECT_EQ(report.host_id, "gce-8111222333444555661");
  EXPECT_EQ(report.hostname, "t1v-n-0a1b2c3d-w-1");
  EXPECT_EQ(report.address, "192.0.2.11");
  EXPECT_EQ(report.labels, (Labels{{kAcceleratorTypeLabel, "v4"},
                                   {kPodTypeLabel, "v4-16"},
                                   {kSliceNameLabel, "train_a"},
                                   {kTopologyLabel, "2x2x2"},
                                   {kWorkerIdLabel, "1"}}));
  EXPECT_THAT(report.problems, IsEmpty());
}

TEST(Identity, DerivesComputeEngineSlice) {
  const std::string tpu_env = "TPU_WORKER_ID: '0'\nNODE_ID: '0'\nTPU_ACCELERATOR_TYPE: 'v6e-1'\nTOPOLOGY: '1x1'\n";
  EXPECT_EQ(format_membership(
                make_tpu_host_facts(kV6e, 1, {}, make_gce_metadata("ct6e-standard-1t", {{"tpu-env", tpu_env}}))),
            "vm in HOST: v6e-1 1x1 on 1 host of 1 chip, worker 0");
}

TEST(Identity, MachineTypeDeterminesOnlySingleHostShapes) {
  EXPECT_EQ(format_membership(make_tpu_host_facts(kV6e, 7, {}, make_gce_metadata("ct6e-standard-8t"))),
            "vm in HOST: v6e-8 2x4 on 1 host of 8 chips");
  const Report ambiguous_report = build_report(make_tpu_host_facts(kV6e, 4, {}, make_gce_metadata("ct6e-standard-4t")));
  EXPECT_EQ(ambiguous_report.slice, std::nullopt);
  EXPECT_THAT(get_problem_codes(ambiguous_report), ElementsAre("unknown_shape"));
  EXPECT_EQ(ambiguous_report.labels, (Labels{{kAcceleratorTypeLabel, "v6e"}}));
}

TEST(Identity, DerivesInstanceGroupSlice) {
  Variables attributes{{"tpu-env", "TPU_ACCELERATOR_TYPE: 'v6e-8'\nTPU_WORKER_ID: '1'\nHOST_BOUNDS: '1,2,1'\n"},
                       {"worker-network-endpoints", "my-group-a1b2,my-group-c3d4"}};
  const auto format_current_membership = [&] {
    return format_membership(make_tpu_host_facts(kV6e, 4, {}, make_gce_metadata("ct6e-standard-4t", attributes)));
  };
  EXPECT_THAT(format_current_membership(),
              testing::MatchesRegex("my-group-[0-9a-f]{10} in p/z: v6e-8 2x4 on 2 hosts of 4 chips, worker 1"));
  attributes["created-by"] = "projects/1/zones/z/instanceGroupManagers/my-group";
  EXPECT_THAT(format_current_membership(), StartsWith("my-group in p/z: "));
}

TEST(Identity, EqualNamesInTwoClustersHaveDifferentScopes) {
  Facts first = make_tpu_host_facts(kV6e, 4, make_container_environment("w-0.one,w-1.one"));
  Facts second = make_tpu_host_facts(kV6e, 4, make_container_environment("w-0.two,w-1.two"));
  first.environment["TPU_NAME"] = second.environment["TPU_NAME"] = "group-0";
  EXPECT_THAT(format_membership(first),
              testing::MatchesRegex("group-0 in peers-.*: v6e-8 2x4 on 2 hosts of 4 chips, worker 1"));
  EXPECT_NE(build_report(first).slice->scope, build_report(second).slice->scope);
}

TEST(Identity, PrecedenceIsSettingsThenEnvironmentThenMetadata) {
  Facts facts = make_tpu_host_facts(kV5p, 4, {{"TPU_NAME", "from-env"}, {"TPU_WORKER_ID", "0"}},
                                    make_tpu_vm_metadata("from-metadata", 1));
  EXPECT_THAT(format_membership(facts), AllOf(StartsWith("from-env in example"), testing::EndsWith("worker 0")));
  facts.settings.slice = {.name = "from-file", .scope = "", .hosts = 4, .worker_id = 3};
  EXPECT_EQ(format_membership(facts), "from-file in : v4-32 on 4 hosts of 4 chips, worker 3");
}

TEST(Identity, InvalidValueIsReportedAndNextSourceIsUsed) {
  const std::string invalid_value = "WARNING: could not determine \x1b[0m\xff" + std::string(5000, '!');
  const std::string expected_membership =
      format_membership(make_tpu_host_facts(kV4, 4, {}, make_tpu_vm_metadata("a", 1)));
  for (const char* name : {"TPU_NAME", "TPU_WORKER_ID", "TPU_ACCELERATOR_TYPE", "TPU_TOPOLOGY", "TPU_WORKER_HOSTNAMES",
                           "TPU_HOST_BOUNDS"}) {
    const Facts facts = make_tpu_host_facts(kV4, 4, {{name, invalid_value}}, make_tpu_vm_metadata("a", 1));
    EXPECT_EQ(format_membership(facts), expected_membership) << name;
    EXPECT_THAT(build_report(facts).problems, ElementsAre(testing::Field(&Problem::message, StartsWith(name))));
  }
}

TEST(Identity, ValuesThatContradictThePodTypeAreIgnored) {
  const Variables ray_task_environment{
      {"TPU_HOST_BOUNDS", "1,1,1"}, {"TPU_CHIPS_PER_HOST_BOUNDS", "1,2,1"}, {"TPU_TOPOLOGY", "2x2x1"}};
  const Facts facts = make_tpu_host_facts(kV4, 4, ray_task_environment, make_tpu_vm_metadata("a", 1));
  EXPECT_THAT(format_membership(facts), HasSubstr("v4-16 2x2x2 on 2 hosts of 4 chips"));
  EXPECT_THAT(get_problem_codes(build_report(facts)), ElementsAre("invalid_value", "invalid_value"));
}

TEST(Identity, UndeclaredWorkerIdNameAndSizeRemainUnknown) {
  const Report report_without_worker_id =
      build_report(make_tpu_host_facts(kV5p, 4, {{"TPU_NAME", "a"}, {"TPU_ACCELERATOR_TYPE", "v5p-16"}}));
  EXPECT_EQ(report_without_worker_id.slice->worker_id, std::nullopt);
  EXPECT_TRUE(report_without_worker_id.slice->shape.is_ranked);
  EXPECT_THAT(get_problem_codes(report_without_worker_id), ElementsAre("unknown_worker_id"));
  EXPECT_THAT(get_problem_codes(build_report(make_tpu_host_facts(
                  kV5p, 4, {{"TPU_ACCELERATOR_TYPE", "v5p-16"}, {"TPU_WORKER_HOSTNAMES", "localhost"}}))),
              ElementsAre("unknown_slice"));
  EXPECT_EQ(format_membership(make_tpu_host_facts(kV5p, 4)), "no slice");
}

TEST(Identity, LostChipsDoNotChangeShape) {
  for (const int chip_count : {0, 4}) {
    EXPECT_EQ(format_membership(make_tpu_host_facts(kV6e, chip_count, {{"TPU_ACCELERATOR_TYPE", "v6e-8"}})),
              "node in HOST: v6e-8 2x4 on 1 host of 8 chips");
  }
}

TEST(Identity, AmbiguousTopologyRequiresBounds) {
  Facts facts = make_tpu_host_facts(kV5p, 4, {{"TPU_NAME", "a"}, {"TPU_ACCELERATOR_TYPE", "v5p-512"}});
  EXPECT_EQ(build_report(facts).slice->shape.topology, std::nullopt);
  facts.environment.insert({{"TPU_HOST_BOUNDS", "2, 2, 16"}, {"TPU_CHIPS_PER_HOST_BOUNDS", "2,2,1"}});
  EXPECT_EQ(build_report(facts).slice->shape.topology, "4x4x16");
}

TEST(Identity, UnknownGenerationUsesDeclaredShape) {
  const Facts facts = make_tpu_host_facts(0x99, 2,
                                          {{"TPU_NAME", "a"},
                                           {"TPU_WORKER_ID", "5"},
                                           {"TPU_ACCELERATOR_TYPE", "tpu9z-48"},
                                           {"TPU_TOPOLOGY", "2x2x3"},
                                           {"TPU_HOST_BOUNDS", "2,1,3"}});
  EXPECT_EQ(format_membership(facts), "a in : tpu9z-48 2x2x3 on 6 hosts of 2 chips, worker 5");
  EXPECT_EQ(build_report(facts).chips.size(), 2);
}

TEST(Identity, DetectedLabelsOverrideUserLabels) {
  Facts facts = make_tpu_host_facts(kV4, 4, {}, make_tpu_vm_metadata("a", 1));
  facts.settings.subcluster = "training";
  facts.settings.labels = {{"team", "vision"}, {kWorkerIdLabel, "9"}};
  EXPECT_THAT(build_report(facts).labels,
              testing::IsSupersetOf(Labels{{"team", "vision"}, {kWorkerIdLabel, "1"}, {kSubclusterLabel, "training"}}));
}

TEST(Identity, StalledOrDeniedProbeReportsUnknown) {
  Facts facts = make_tpu_host_facts(kV5p, 1);
  facts.holders.unreadable_process = Holder{1, "init"};
  EXPECT_EQ(build_report(facts).chips[0].use, ChipUse::kUnknown);
  facts = make_tpu_host_facts(kV5p, 1);
  facts.stalled_threads = {kDeviceThreadName};
  EXPECT_EQ(build_report(facts).chips[0].health, Health::kUnknown);
  EXPECT_THAT(get_problem_codes(build_report(facts)), Contains("probe_stalled"));
}

TEST(Identity, PartialSliceIsNeverReportedAsComplete) {
  const Variables group_metadata = make_gce_metadata(
      "ct6e-standard-4t", {{"worker-network-endpoints", "g-a,g-b,g-c,g-d"}, {"agent-worker-number", "0"}});
  EXPECT_THAT(format_membership(make_tpu_host_facts(kV6e, 4, {{"TPU_WORKER_HOSTNAMES", "localhost"}}, group_metadata)),
              HasSubstr("v6e-16 4x4 on 4 hosts"));
  EXPECT_EQ(format_membership(make_tpu_host_facts(
                kV6e, 4, {{"TPU_HOST_BOUNDS", "1,1,1"}, {"TPU_CHIPS_PER_HOST_BOUNDS", "1,1,1"}}, group_metadata)),
            "no slice");
  EXPECT_EQ(format_membership(
                make_tpu_host_facts(kV6e, 4, {{"TPU_ACCELERATOR_TYPE", "v6e-4"}, {"TPU_WORKER_HOSTNAMES", "a,b,c,d"}})),
            "no slice");
  Facts two_host_facts = make_tpu_host_facts(kV4, 4);
  two_host_facts.settings.slice = {.name = "a", .pod_type = parse_accelerator_type("v4-32"), .hosts = 2};
  EXPECT_THAT(format_membership(two_host_facts), HasSubstr("v4-32 2x2x4 on 2 hosts of 8 chips"));
}

TEST(Identity, SingleBoundMustImplyValidHost) {
  for (const char* name : {"TPU_HOST_BOUNDS", "TPU_CHIPS_PER_HOST_BOUNDS"}) {
    const Facts facts = make_tpu_host_facts(kV4, 4, {{name, "1,1,1"}}, make_tpu_vm_metadata("a", 1));
    EXPECT_THAT(format_membership(facts), HasSubstr("on 2 hosts of 4 chips"));
    EXPECT_THAT(get_problem_codes(build_report(facts)), ElementsAre("invalid_value"));
  }
}

TEST(Identity, InvalidWorkerIdKeepsDeclaredSliceRanked) {
  Facts facts = make_tpu_host_facts(kV4, 4, {{"TPU_ACCELERATOR_TYPE", "v4-16"}});
  facts.settings.slice.name = "a";
  EXPECT_FALSE(build_report(facts).slice->shape.is_ranked);
  facts.environment["TPU_WORKER_ID"] = "invalid";
  EXPECT_TRUE(build_report(facts).slice->shape.is_ranked);
}

TEST(Identity, WrongGenerationOrMissingMetadataReportsUnknownHealth) {
  const Report mismatched_report = build_report(make_tpu_host_facts(kV4, 4, {{"TPU_ACCELERATOR_TYPE", "v5p-8"}}));
  EXPECT_EQ(mismatched_report.chips[0].detail, "a v4, not a v5p");
  EXPECT_THAT(get_problem_codes(mismatched_report), ElementsAre("wrong_model"));
  Facts facts = make_tpu_host_facts(kV4, 4, {{"TPU_ACCELERATOR_TYPE", "v4-8"}});
  facts.metadata.error = "unexpected status HTTP 503";
  EXPECT_EQ(build_report(facts).chips[0].health, Health::kUnknown);
}

Facts make_gke_node_facts(const std::string& topology, const std::string& extra_labels = "") {
  const std::string labels =
      fmt::format("a=b,{0}nodepool=pool,{0}tpu-accelerator=tpu-v6e-slice,{0}accelerator-count=4,{0}tpu-topology={1}{2}",
                  "cloud.google.com/gke-", topology, extra_labels);
  return make_tpu_host_facts(
      kV6e, 4, {},
      make_gce_metadata("ct6e-standard-4t",
                        {{"kube-labels", labels}, {"cluster-name", "c"}, {"agent-worker-number", "0"}}));
}

TEST(Identity, GkeNodePoolIsOneUnrankedSliceUnlessSingleHost) {
  EXPECT_EQ(format_membership(make_gke_node_facts("2x4")), "pool in p/z/c: v6e-8 2x4 on 2 hosts of 4 chips, unranked");
  EXPECT_EQ(format_membership(make_gke_node_facts("2x2")), "vm in HOST: v6e-4 2x2 on 1 host of 4 chips");
  EXPECT_EQ(
      format_membership(make_gke_node_facts("4x4", ",cloud.google.com/gke-accelerator-topology-mode=PROVISION_ONLY")),
      "no slice");
  Facts pod = make_gke_node_facts("2x4");
  pod.environment = make_container_environment("w-0.job,w-1.job");
  EXPECT_THAT(format_membership(pod), testing::EndsWith("on 2 hosts of 4 chips, worker 1"));
}

TEST(Identity, LabelsAndSubclusterAlsoComeFromMetadata) {
  Facts facts = make_tpu_host_facts(kV6e, 1, {},
                                    make_gce_metadata("n1-standard-1", {{"slicewatch-labels", "team=nlp, env = prod,"},
                                                                        {"slicewatch-subcluster", "train"}}));
  facts.settings.labels = {{"team", "vision"}};
  EXPECT_THAT(build_report(facts).labels,
              testing::IsSupersetOf(Labels{{"team", "vision"}, {"env", "prod"}, {kSubclusterLabel, "train"}}));
  facts.metadata.values["instance/attributes/slicewatch-labels"] = "no labels";
  EXPECT_THAT(get_problem_codes(build_report(facts)), Contains("invalid_value"));
}

TEST(HostKey, DiffersBetweenClonesThatShareTheSecret) {
  EXPECT_NE(derive_host_key("secret", {.mac_address = "m1"}), derive_host_key("secret", {.mac_address = "m2"}));
  EXPECT_EQ(derive_host_key("secret", {.mac_address = "m1", .hostname = "a"}),
            derive_host_key("secret", {.mac_address = "m1", .hostname = "b"}));
}

TEST(HostId, DiffersBetweenClonesAndSurvivesARename) {
  const auto derive_id = [](const char* uuid, const char* mac, const char* hostname) {
    return derive_host_id({.machine = {"same-image", uuid, mac, hostname}}).text;
  };
  const char* uuid = "4c4c4544-0031-3510-8051-b4c04f4a3432";
  const char* placeholder_uuid = "03000200-0400-0500-0006-000700080009";
  EXPECT_EQ(derive_id(uuid, "m1", "a"), derive_id(uuid, "m2", "b"));
  EXPECT_NE(derive_id(uuid, "m1", "a"), derive_id("4c4c4544-0031-3510-8051-b4c04f4a3433", "m1", "a"));
  EXPECT_NE(derive_id(placeholder_uuid, "m1", "a"), derive_id(placeholder_uuid, "m2", "a"));
  EXPECT_NE(derive_id("00000000-0000-0000-0000-000000000000", "", "a"),
            derive_id("00000000-0000-0000-0000-000000000000", "", "b"));
}

}  // namespace
}  // namespace slicewatch
