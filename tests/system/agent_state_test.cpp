#include <csignal>

#include "agent/collect/facts_json.h"
#include "agent/collect/state_file.h"
#include "os/clock.h"
#include "tests/support/checks.h"
#include "tests/support/gpu_host.h"
#include "tests/support/services.h"

namespace slicewatch {
namespace {

// The state directory of release 0.1.0, which wrote these files under the boot id "fixture-boot".
constexpr const char* kAgentStateFixtures = SOURCE_DIR "/tests/fixtures/format-1-agent";
constexpr const char* kFixtureDomain = "abababab-abab-abab-abab-abababababab.7";

Json load_state_fixture(std::string_view name) {
  Json value;
  // kPersistent skips the comparison with this machine's boot id.
  StateFile(kAgentStateFixtures, name, StateFile::Lifetime::kPersistent, false).load_value([&](const Json& json) {
    value = json;
  });
  return value;
}

// Verifies that `json` decodes to `expected`, and that `expected` encodes to `json`.
template <typename State>
void expect_json_mapping(const Json& json, const State& expected) {
  EXPECT_EQ(json.get<State>(), expected);
  EXPECT_EQ(Json(expected), json);
}

TEST(AgentStateFormat, HostStateKeepsEveryField) {
  PersistentHostState expected{.host_id = "gce-42", .domain = kFixtureDomain};
  for (int gpu_index = 0; gpu_index < 4; ++gpu_index) expected.chip_models[GpuHost::get_address(gpu_index)] = "gb200";
  Json json = load_state_fixture("memory");
  EXPECT_EQ(json.get<PersistentHostState>(), expected);

  json["min_chip_count"] = expected.min_chip_count = 6;
  expect_json_mapping(json, expected);
}

TEST(AgentStateFormat, NvmlStateKeepsEveryField) {
  constexpr std::int64_t kMemoryBytes = std::int64_t{80} << 30U;
  NvmlState expected{.update_time = Time(13'771'676ms), .typical_duration = 55ms};
  expected.facts.gpus = {{"0000:10:00.0",
                          {.name = "NVIDIA Test 1",
                           .uuid = "GPU-0",
                           .minor = 0,
                           .is_current = true,
                           .memory_bytes = kMemoryBytes,
                           .process_count = 2,
                           .holders = {{70, "python"}, {4'000'000, ""}},
                           .uncorrected_ecc_count = 5,
                           .has_remap_failure = true,
                           .recovery_action = 4,
                           .active_nvlink_count = 17,
                           .fabric_state = 3,
                           .fabric_health_summary = 1,
                           .fabric_health_mask = 426,
                           .domain = kFixtureDomain}},
                         {"0000:11:00.0",
                          {.name = "NVIDIA Test 1",
                           .uuid = "GPU-1",
                           .minor = 1,
                           .is_current = true,
                           .query_error = 4,
                           .memory_bytes = kMemoryBytes,
                           .is_mig_enabled = true,
                           .process_count = 0,
                           .fabric_state = 3,
                           .fabric_status = 999}},
                         {"0000:12:00.0", {.is_excluded = true, .is_current = true, .handle_error = 15}},
                         {"0000:13:00.0", {.is_unknown_to_driver = true, .is_current = true, .handle_error = 6}}};
  expect_json_mapping(load_state_fixture("nvml"), expected);
  expect_json_mapping(parse_json(R"({"gpus": {}, "error": "failed", "stalled": true})"),
                      NvmlFacts{.error = "failed", .is_stalled = true});
}

TEST(AgentStateFormat, XidsKeepEveryField) {
  const auto facts = load_state_fixture("xids").get<KernelLogFacts>();
  const Time log_time = facts.xids.at("0000:10:00 048 false").log_time;
  EXPECT_EQ(facts.last_sequence, 2);
  EXPECT_THAT(
      facts.xids,
      ElementsAre(testing::Pair("0000:10:00 048 false", testing::FieldsAre("0000:10:00", 48, false, testing::_)),
                  testing::Pair("0000:11:00 149 true", testing::FieldsAre("0000:11:00", 149, true, testing::_))));
  // The saved wall time is converted to the boot clock, and limited to the current time.
  const WallTime expected_wall_time = std::min(WallTime(1'799'275'432'580ms), get_wall_time());
  EXPECT_LT(std::chrono::abs(WallClock().get_offset().to_wall(log_time) - expected_wall_time), 1min);

  expect_json_mapping(parse_json(R"({"slot": "0000:10:00", "code": 48, "says_fatal": true, "boot_clock_ms": 7})"),
                      Xid{"0000:10:00", 48, true, Time(7ms)});
}

TEST(AgentStateFormat, MarkTimestampKeepsEveryField) {
  expect_json_mapping(
      parse_json(R"({"modified_ms": 1, "written_ms": 2, "was_observed": true, "was_in_future": false})"),
      MarkTimestamp{.modified_ms = 1, .written_ms = 2, .was_observed = true});
}

TEST(AgentStateFormat, AgentRestoresEveryFileDuringMetadataOutage) {
  const TestRegistry registry;
  MetadataServer metadata({});
  metadata.mode = MetadataServer::Mode::kUnavailable;
  GpuHost host(3, kGb200);
  host.configure_library("hang init");
  write_file(host.get_path("proc/sys/kernel/random/boot_id"), "fixture-boot");
  TestAgent agent(host.use_metadata(metadata), registry);
  agent.get_process().stop(SIGTERM);
  std::filesystem::copy(kAgentStateFixtures, agent.get_state_dir(),
                        std::filesystem::copy_options::overwrite_existing | std::filesystem::copy_options::recursive);
  agent.start();

  // In order: metadata.json, preempted.json, memory.json, nvml.json and xids.json.
  ASSERT_WITHIN_TIMEOUT(agent.get_status()["report"].dump(),
                        AllOf(HasSubstr("gce-42"), HasSubstr("preempted"), HasSubstr("0000:13:00.0 (gb200)"),
                              HasSubstr("could not be remapped"), HasSubstr("Xid 149")));
  EXPECT_THAT(agent.get_process().read_stderr(), Not(HasSubstr("ignoring")));
}

}  // namespace
}  // namespace slicewatch
