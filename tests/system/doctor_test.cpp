#include <csignal>

#include "tests/support/checks.h"
#include "tests/support/services.h"

namespace slicewatch {
namespace {

class DoctorTest : public testing::Test {
 protected:
  DoctorTest() {
    host.add_tpus("v4", 4).use_metadata(metadata);
    host.environment.insert({{"SLICEWATCH_REGISTRY", registry.get_url()},
                             {"SLICEWATCH_TOKEN_FILE", registry.get_state_dir() / "tokens/agent"},
                             {"SLICEWATCH_AGENT_LISTEN", "127.0.0.1:0"}});
  }

  std::vector<std::string> get_findings() const {
    std::vector<std::string> lines;
    const Json diagnosis = parse_json(host.run_cli({"doctor", "--json"}).out);
    for (const Json& finding : diagnosis["findings"]) {
      EXPECT_THAT(finding["advice"].get<std::string>(), Not(HasSubstr("See docs"))) << finding["code"];
      lines.push_back(finding["code"].get<std::string>() + ": " + finding["message"].get<std::string>());
    }
    return lines;
  }

  TestRegistry registry;
  MetadataServer metadata{make_tpu_vm_metadata("a", 1)};
  MockHost host;
};

TEST_F(DoctorTest, ShowsSourceOfEachValueOnHealthyHost) {
  const TestAgent agent(host, registry);
  host.environment["SLICEWATCH_AGENT_STATE_DIR"] = agent.get_state_dir();
  // Retried, because the agent is disconnected until its first report and after any heartbeat timeout.
  ProcessResult result;
  ASSERT_WITHIN_TIMEOUT((result = host.run_cli({"doctor"})).status, 0);
  for (const char* pattern :
       {"pod type +v4-16 +metadata accelerator-type", "topology +2x2x2 +tpu-env TOPOLOGY",
        "worker id +1 +metadata agent-worker-number", "chips per host +4 +tpu-env HOST_BOUNDS",
        "slice name +a +metadata instance-id", "registry +accepts this host", "No problems found"}) {
    EXPECT_THAT(result.out, testing::ContainsRegex(pattern));
  }

  host.environment["TPU_WORKER_ID"] = "0";
  ASSERT_WITHIN_TIMEOUT(
      get_findings(),
      ElementsAre(
          "sources_disagree: the worker id is \"0\" by TPU_WORKER_ID, but \"1\" by metadata agent-worker-number",
          StartsWith("agent_differs: ")));
}

TEST_F(DoctorTest, ChecksRegistryWithoutRegisteringIfNoAgentRuns) {
  EXPECT_THAT(get_findings(), ElementsAre(StartsWith("agent_not_running")));
  EXPECT_EQ(registry.get_json("/v1/hosts")["hosts"].size(), 0);
  host.environment["SLICEWATCH_TOKEN_FILE"] = registry.get_state_dir() / "tokens/reader";
  EXPECT_THAT(get_findings(),
              Contains(AllOf(StartsWith("registry_refuses"), HasSubstr("needs a token of the role agent"))));
  registry.get_process().stop(SIGTERM);
  EXPECT_THAT(get_findings(), Contains(HasSubstr("Connection refused")));
}

TEST_F(DoctorTest, ReportsReadErrorsAndFaultsWithAdvice) {
  std::filesystem::remove_all(host.get_path("proc/1"));
  std::filesystem::remove(host.get_path("dev/accel3"));
  write_file(host.get_path("marks/nhc"), "state = 'cordoned'");
  EXPECT_THAT(get_findings(),
              ElementsAre(StartsWith("holders_unreadable"), "failed_chip: 0000:00:07.0 has failed: no device node",
                          StartsWith("marked"), StartsWith("agent_not_running")));
  const ProcessResult result = host.run_cli({"doctor"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.out, HasSubstr("Load or bind the driver"));
}

}  // namespace
}  // namespace slicewatch
