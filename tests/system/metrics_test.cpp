#include <csignal>
#include <regex>

#include "tests/support/checks.h"
#include "tests/support/metadata_server.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"

namespace slicewatch {
namespace {

Path get_monitoring_path(const char* name) { return Path(SOURCE_DIR) / "monitoring" / name; }

// Returns the exit status followed by the output.
std::string check_with_promtool(const std::string& metrics) {
  const TemporaryDirectory input_directory;
  const ProcessResult result =
      Process({"sh", "-c", "promtool check metrics <\"$0\"", write_file(input_directory / "metrics", metrics)}).wait();
  return fmt::format("{}{}{}", result.status, result.out, result.err);
}

TEST(Metrics, PassPromtoolWithSpecialCharactersInReports) {
  const TestRegistry registry;
  const MockHost host;
  const TestAgent agent(host, registry);
  Report unescaped_report = make_host_report("special", "x\"y\\z\n", 0, {"v4-8", "2x2x1", 1, 4, true});
  unescaped_report.chips[0].model = "\"}\n";
  registry.add_hosts({unescaped_report});
  registry.run_cli({"reserve", "job", "--type", "v4-8"});
  ASSERT_WITHIN_TIMEOUT(http_get(agent.get_url() + "/metrics").body,
                        HasSubstr("slicewatch_agent_link_state{state=\"connected\"} 1"));
  const std::string agent_metrics = http_get(agent.get_url() + "/metrics").body;
  EXPECT_THAT(agent_metrics, HasSubstr("slicewatch_agent_probe_seconds_total{probe=\"system\"}"));
  EXPECT_EQ(check_with_promtool(agent_metrics), "0");
  const std::string registry_metrics = registry.send_request("GET", "/metrics").body;
  EXPECT_THAT(registry_metrics,
              AllOf(HasSubstr(R"(slicewatch_reserved_tpus{subcluster="",model="v4"} 3)"),
                    HasSubstr(R"(slicewatch_reservation_state{reservation="job",state="held"} 1)"),
                    HasSubstr(R"(slicewatch_http_requests_total{route="PUT /v1/reservations/{id}",code="201"} 1)")));
  EXPECT_EQ(check_with_promtool(registry_metrics), "0");
  registry.run_cli({"release", "job"});
  registry.run_cli({"forget", "special"});
  EXPECT_THAT(registry.send_request("GET", "/metrics").body,
              AllOf(Not(HasSubstr("\"job\"")), Not(HasSubstr("slice=\""))));
}

TEST(Metrics, AgentHonorsRegistrySettingAndLocalFlag) {
  const TemporaryDirectory config_directory;
  TestRegistry registry({"--config", write_file(config_directory / "registry.toml", "")});
  const MockHost host;
  const TestAgent agent(host, registry, {"--host-id", "a"});
  const TestAgent agent_without_metrics(host, registry, {"--host-id", "b", "--no-metrics"});
  for (const bool is_enabled : {true, false, true}) {
    registry.get_process().stop(SIGTERM);
    write_file(config_directory / "registry.toml", fmt::format("metrics = {}", is_enabled));
    registry.start();
    EXPECT_EQ(registry.send_request("GET", "/metrics").status, is_enabled ? 200 : 404);
    ASSERT_WITHIN_TIMEOUT(Json(registry.get_json("/v1/hosts/a")["state"]), Json("alive"));
    ASSERT_WITHIN_TIMEOUT(http_get(agent.get_url() + "/metrics").status, is_enabled ? 200 : 404);
    EXPECT_EQ(http_get(agent_without_metrics.get_url() + "/metrics").status, 404);
  }
}

TEST(Metrics, AlertRulesPassPromtoolTests) {
  const ProcessResult result =
      Process({"promtool", "test", "rules", Path(SOURCE_DIR) / "tests/monitoring/alerts_test.yml"}).wait();
  EXPECT_EQ(result.status, 0) << result.out << result.err;
}

TEST(Metrics, PrometheusScrapesTheDemoAndEveryDashboardQueryHasData) {
  const TemporaryDirectory state_directory;
  const MetadataServer metadata(Variables{{"instance/id", "7"}});
  Process demo({Path(SOURCE_DIR) / "scripts/run", "--demo"}, {{"SLICEWATCH_BIN", PROGRAM_DIR},
                                                              {"SLICEWATCH_PORT", "0"},
                                                              {"XDG_STATE_HOME", state_directory.get_path()},
                                                              {"GCE_METADATA_HOST", metadata.get_host()}});
  ASSERT_WITHIN_TIMEOUT(demo.read_stdout(), HasSubstr("Ctrl-C"));
  const std::string registry_url = read_trimmed_file(state_directory / "slicewatch/registry/running");
  // The relabel rule drops the discovered targets, so that Prometheus lists them but never scrapes them.
  const Path config = write_file(state_directory / "prometheus.yml",
                                 fmt::format(R"(
global: {{scrape_interval: 500ms, evaluation_interval: 500ms}}
rule_files: ['{0}']
scrape_configs:
  - {{job_name: registry, authorization: {{credentials_file: '{1}'}}, static_configs: [{{targets: ['{2}']}}]}}
  - job_name: hosts
    http_sd_configs: [{{url: 'http://{2}/v1/targets?port=9100', authorization: {{type: Bearer, credentials_file: '{1}'}}}}]
    relabel_configs: [{{action: drop}}])",
                                             get_monitoring_path("alerts.yml").string(),
                                             (state_directory / "slicewatch/registry/tokens/reader").string(),
                                             get_last_segment(registry_url, '/')));
  const Process prometheus({"prometheus", "--config.file", config, "--storage.tsdb.path", state_directory / "data",
                            "--web.listen-address", "127.0.0.1:0"});
  const std::string log = wait_until([&] { return prometheus.read_stderr(); }, HasSubstr("Listening on"));
  std::smatch address;
  ASSERT_TRUE(std::regex_search(log, address, std::regex(R"(127\.0\.0\.1:[1-9][0-9]*)"))) << log;
  const auto call_prometheus = [&](std::string_view route, const Fields& query = {}) {
    return http_get("http://" + address.str() + make_target({"api", "v1", route}, query)).body;
  };

  const Json dashboard = parse_json(read_file(get_monitoring_path("dashboard.json")));
  for (const Json& panel : dashboard["panels"]) {
    for (const Json& target : panel["targets"]) {
      std::string query = std::regex_replace(target["expr"].get<std::string>(), std::regex(R"(\$subcluster)"), ".*");
      query = std::regex_replace(query, std::regex(R"(\$__rate_interval)"), "1m");
      ASSERT_WITHIN_TIMEOUT(call_prometheus("query", {{"query", query}}), HasSubstr(R"("value":)")) << query;
    }
  }
  ASSERT_WITHIN_TIMEOUT(call_prometheus("alerts"),
                        AllOf(HasSubstr("sim-1 is not intact"), Not(HasSubstr("RegistryDown"))));
  ASSERT_WITHIN_TIMEOUT(call_prometheus("targets"), HasSubstr(R"("__meta_slicewatch_slice_name":"sim-1")"));
  demo.stop(SIGTERM);
}

}  // namespace
}  // namespace slicewatch
