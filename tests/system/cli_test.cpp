#include <csignal>

#include "cli/commands/command_line.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"

namespace slicewatch {
namespace {

class CliTest : public testing::Test {
 protected:
  CliTest() {
    Report degraded_host = make_host_report("b1", "train-b", 1);
    degraded_host.hostname = "t1v-n-0a1b2c3d-w-1";
    degraded_host.chips.pop_back();
    registry.add_hosts({make_host_report("a0", "train-a", 0), make_host_report("a1", "train-a", 1),
                        make_host_report("b0", "train-b", 0), degraded_host});
  }

  TestRegistry registry;
};

TEST_F(CliTest, SlicePrintsCauseAndExitsZeroOnlyIfIntact) {
  const ProcessResult broken = registry.run_cli({"slice", "train-b"});
  EXPECT_EQ(broken.status, 1);
  EXPECT_THAT(broken.out,
              testing::ContainsRegex(R"(^broken for [0-9]+[sm]: worker 1 \(t1v-n-0a1b2c3d-w-1\) has 3 of 4 chips)"));
  EXPECT_EQ(registry.run_cli({"slice", "train-a"}).status, 0);
  EXPECT_EQ(registry.run_cli({"slice", "absent"}).status, 1);
  EXPECT_EQ(parse_json(registry.run_cli({"slice", "train-b", "--json"}).out), registry.get_json("/v1/slices/train-b"));
}

TEST_F(CliTest, ListsSortWorstStateFirstAndPrintTotals) {
  EXPECT_THAT(
      registry.run_cli({"slices"}).out,
      testing::MatchesRegex("SLICE    SCOPE  TYPE   TOPOLOGY  HOSTS  STATE   FOR  REASON\n"
                            "train-b  p/z    v4-16  2x2x2     2/2    broken  [0-9]+[sm] +worker 1 .* has 3 of 4 chips\n"
                            "train-a  p/z    v4-16  2x2x2     2/2    ready   [0-9]+[sm]\n\n"
                            "2 slices: 1 broken, 1 ready\n"));
  EXPECT_THAT(registry.run_cli({"hosts"}).out, AllOf(HasSubstr("3 v4, 1 missing"), HasSubstr("4 hosts: 4 alive")));
  EXPECT_EQ(registry.run_cli({"slices", "--type", "v5p"}).out, "No slices match.\n");
  EXPECT_EQ(parse_json(registry.run_cli({"--json", "slices", "--state", "ready"}).out)["slices"].size(), 1);
}

TEST_F(CliTest, FindsHostByIdOrHostname) {
  EXPECT_EQ(registry.run_cli({"host", "t1v-n-0a1b2c3d-w-1"}).out, registry.run_cli({"host", "b1"}).out);
  EXPECT_THAT(registry.run_cli({"host", "b1"}).out, HasSubstr("train-b, worker 1"));
}

TEST_F(CliTest, ForgetResolvesAllNamesBeforeRemoving) {
  EXPECT_EQ(registry.run_cli({"forget", "a0", "absent"}).status, 1);
  EXPECT_EQ(registry.describe_verdict("train-a"), "ready");
  EXPECT_EQ(parse_json(registry.run_cli({"forget", "a0", "--json"}).out)["forgotten"], Json{"a0"});
  EXPECT_EQ(registry.describe_verdict("train-a"), "broken: missing_worker 0");
  EXPECT_EQ(registry.run_cli({"forget", "--slice", "train-b"}).status, 0);
  EXPECT_EQ(registry.describe_verdict("train-b"), "unknown");
}

TEST_F(CliTest, EscapesControlCharactersFromReports) {
  const std::string control_text = "x\x1b]0;owned\a\xc2\x9b/?#";
  Report report = make_host_report(control_text, control_text, 0);
  report.problems = {{control_text, control_text}};
  registry.add_hosts({report});
  for (Arguments command :
       std::vector<Arguments>{{"slices"}, {"hosts"}, {"slice", control_text}, {"host", control_text}}) {
    for (int json = 0; json < 2; ++json, command.emplace_back("--json")) {
      EXPECT_THAT(registry.run_cli(command).out,
                  AllOf(HasSubstr("owned"), Not(HasSubstr("\x1b")), Not(HasSubstr("\xc2\x9b"))));
    }
  }
}

TEST_F(CliTest, UsesColourOnTerminalUnlessNoColorIsSet) {
  const auto run_on_terminal = [&](const char* no_color) {
    const Arguments command{"script", "-qec", "\"$CLI\" slices", "/dev/null"};
    return Process(command, {{"CLI", make_command("slicewatch", {})[0]},
                             {"XDG_STATE_HOME", registry.get_state_home()},
                             {"NO_COLOR", no_color}})
        .wait()
        .out;
  };
  EXPECT_THAT(run_on_terminal(""), HasSubstr("\x1b[1;31mbroken\x1b[0m"));
  EXPECT_THAT(run_on_terminal("1"), AllOf(HasSubstr("broken"), Not(HasSubstr("\x1b"))));
}

TEST_F(CliTest, FindsRegistryFromFlagsCliTomlOrStateDirectory) {
  const std::string token_file = registry.get_state_dir() / "tokens/reader";
  EXPECT_EQ(run_cli({"slices", "--registry", registry.get_url(), "--token-file", token_file}).status, 0);
  const TemporaryDirectory config_home;
  write_file(config_home / "slicewatch/cli.toml",
             fmt::format("registry = '{}'\ntoken_file = '{}'", registry.get_url(), token_file));
  EXPECT_EQ(run_cli({"slices"}, {{"XDG_CONFIG_HOME", config_home.get_path()}}).status, 0);
  EXPECT_EQ(run_cli({"slices"}, {{"XDG_STATE_HOME", registry.get_state_home()}}).status, 0);
}

TEST_F(CliTest, SendsLocalTokenOnlyToLocalRegistry) {
  std::atomic<bool> is_token_leaked = false;
  const TestServer other_server(
      [&, token = registry.read_token("admin")](const HttpRequest& request, const ResponseWriter& /*writer*/) {
        is_token_leaked = find_field_value(request.headers, "Authorization").ends_with(token);
        throw HttpError(401, "no");
      });
  EXPECT_THAT(
      run_cli({"slices", "--registry", other_server.get_url()}, {{"XDG_STATE_HOME", registry.get_state_home()}}).err,
      HasSubstr("needs a token"));
  EXPECT_FALSE(is_token_leaked);
}

TEST_F(CliTest, MapsErrorsToExitStatuses) {
  EXPECT_EQ(registry.run_cli({"slices", "--topology", "4x"}).status, 2);
  EXPECT_EQ(registry.run_cli({"slicez"}).status, 2);
  EXPECT_EQ(registry.run_cli({}).status, 2);
  EXPECT_EQ(registry.run_cli({"forget", "a0", "--token-file", registry.get_state_dir() / "tokens/reader"}).status, 3);
  const TestServer non_registry_server(
      [](const HttpRequest& /*request*/, const ResponseWriter& writer) { writer.send({.body = "{}"}); });
  EXPECT_EQ(registry.run_cli({"slices", "--registry", non_registry_server.get_url()}).status, 3);
  registry.get_process().stop(SIGKILL);
  const ProcessResult unreachable = registry.run_cli({"slices", "--json"});
  EXPECT_EQ(unreachable.status, 3);
  EXPECT_EQ(unreachable.out, "");
  EXPECT_THAT(unreachable.err, HasSubstr("Connection refused"));
}

TEST_F(CliTest, JsonOutputKeepsUnknownFields) {
  registry.run_cli({"reserve", "job", "--slice", "train-a"});
  Json reservation = registry.get_json("/v1/reservations/job");
  reservation["future_field"] = 1;
  reservation["wanted"]["future_requirement"] = 2;
  const Json page{{"reservations", Json::array({reservation})}};
  const TestServer newer_registry([&](const HttpRequest& request, const ResponseWriter& writer) {
    writer.send({.body = dump_json(request.path.back() == "job" ? reservation : page)});
  });
  const Variables environment{{"SLICEWATCH_REGISTRY", newer_registry.get_url()}};
  EXPECT_EQ(parse_json(run_cli({"reservations", "job", "--json"}, environment).out), reservation);
  EXPECT_EQ(parse_json(run_cli({"reservations", "--json"}, environment).out), page);
  EXPECT_THAT(run_cli({"reservations", "job"}, environment).out, StartsWith("job is held"));
}

TEST(Help, ListsCommandsByTask) {
  const ProcessResult help = run_cli({"help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.out, AllOf(HasSubstr("Inspect the fleet:\n  slices "), HasSubstr("reserve slices:\n  run ")));
  EXPECT_THAT(run_cli({"--help"}).out, testing::EndsWith(help.out.substr(help.out.find("\nOptions:"))));
}

TEST(Help, DescribesOneCommand) {
  const ProcessResult help = run_cli({"help", "run"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.out, AllOf(HasSubstr("grace period"), HasSubstr("Example: slicewatch run ")));
  EXPECT_THAT(run_cli({"help", "export", "ray"}).out, HasSubstr("Usage: slicewatch export ray"));
}

TEST(Help, RejectsUnknownCommand) {
  const ProcessResult help = run_cli({"help", "rnu"});
  EXPECT_EQ(help.status, 2);
  EXPECT_THAT(help.err, HasSubstr("slicewatch has no command \"rnu\""));
}

// Checks the example of every command below `parent`, and that `manual_page` has each top-level command.
void check_command_documentation(const CLI::App& parent, const std::string& manual_page) {
  constexpr std::string_view kExamplePrefix = "Example: slicewatch ";
  for (const CLI::App* command : parent.get_subcommands(nullptr)) {
    const std::string footer = command->get_footer();
    ASSERT_THAT(footer, AllOf(StartsWith(kExamplePrefix), HasSubstr(' ' + command->get_name())));
    EXPECT_NO_THROW(CommandLine().get_root_parser().parse(footer.substr(kExamplePrefix.size()))) << footer;
    if (parent.get_parent() == nullptr) {
      EXPECT_THAT(manual_page, HasSubstr(".SS \\&" + std::string(split(command->get_name(), '-').front())));
    }
    check_command_documentation(*command, manual_page);
  }
}

TEST(Help, EveryCommandHasValidExampleAndManualSection) {
  const std::string manual_page = run_cli({"--man-page"}).out;
  EXPECT_THAT(manual_page, StartsWith(".TH slicewatch 1"));
  check_command_documentation(CommandLine().get_root_parser(), manual_page);
}

TEST(Cli, ShapeWorksOffline) {
  EXPECT_EQ(parse_json(run_cli({"shape", "TPU-V7X", "--topology", "2x2x2", "--workers", "5", "--json"}).out),
            Json::parse(R"({"generation": "tpu7x", "pod_type": "tpu7x-16", "topology": "2x2x2", "known_topology": true,
                            "chips": 8, "chips_per_host": 4, "hosts": 2, "workers_per_slice": 2, "slices_needed": 3})"));
  EXPECT_THAT(run_cli({"shape", "v5p-512"}).out, HasSubstr("4x8x8 (the default; it can also be 4x4x16)"));
  EXPECT_EQ(run_cli({"shape", "v4-16", "--workers", "0"}).status, 2);
}

TEST(Simulate, InjectsEveryFaultAndRemovesHostsAtExit) {
  // A stall longer than `silent_after` would start a 60 s grace period for the dead host.
  const TestRegistry registry({"--silent-after", "8s", "--dead-after", "9s"});
  Process simulation(
      make_command("slicewatch",
                   {"simulate", "v4-16:7", "h100-8", "--fault",
                    "busy,maintenance,missing-chip,failed-chip,dead-host,missing-worker,duplicate-worker"}),
      {{"XDG_STATE_HOME", registry.get_state_home()}});
  int slice_number = 0;
  for (const char* verdict :
       {"in_use: busy 0, busy 1", "draining: maintenance 1", "broken: missing_chips 1", "broken: failed_chip 1",
        "broken: dead_host 1", "broken: missing_worker 1", "broken: duplicate_worker 0, missing_worker 1", "ready"}) {
    const std::string name = fmt::format("sim-{}", ++slice_number);
    ASSERT_WITHIN_TIMEOUT(registry.describe_verdict(name), verdict);
  }
  EXPECT_EQ(registry.get_json("/v1/counts?selector=slicewatch/simulated=true")["total"], 8);
  EXPECT_EQ(simulation.stop(SIGINT).status, 0);
  EXPECT_EQ(registry.get_json("/v1/hosts")["hosts"].size(), 0);
}

TEST(Simulate, CreatesEnoughSlicesForPagedListing) {
  const TestRegistry registry({"--heartbeat-interval", "1m", "--silent-after", "10m", "--dead-after", "20m"});
  const Process simulation(make_command("slicewatch", {"simulate", "v6e-1:1001"}),
                           {{"XDG_STATE_HOME", registry.get_state_home()}});
  // Each step has a separate timeout, because 1,001 commits can exceed one timeout under a sanitizer.
  for (int count = 100; count <= 1000; count += 100)
    ASSERT_WITHIN_TIMEOUT(registry.get_json("/v1/counts").value("total", 0), testing::Ge(count));
  ASSERT_WITHIN_TIMEOUT(simulation.read_stdout(), HasSubstr("Simulating 1001 hosts"));
  EXPECT_THAT(registry.run_cli({"slices"}).out, testing::EndsWith("1001 slices: 1001 ready\n"));
}

TEST(Simulate, ExitsIfTokenOrArgumentsAreRejected) {
  const TestRegistry registry;
  const ProcessResult result = registry.run_cli({"simulate", "v4-16"});
  EXPECT_EQ(result.status, 3);
  EXPECT_THAT(result.err, HasSubstr("needs a token of the role agent"));
  EXPECT_EQ(registry.run_cli({"simulate", "v4-16", "--fault", "busy:2"}).status, 2);
}

TEST(Demo, ShowsThisHostBesideReadyInUseAndBrokenSlices) {
  const TemporaryDirectory state_home;
  const MetadataServer metadata(Variables{{"instance/id", "7"}, {"instance/name", "this-host"}});
  const Variables environment{{"SLICEWATCH_BIN", PROGRAM_DIR},           {"SLICEWATCH_PORT", "0"},
                              {"SLICEWATCH_SILENT_AFTER", "10m"},        {"SLICEWATCH_DEAD_AFTER", "20m"},
                              {"XDG_STATE_HOME", state_home.get_path()}, {"GCE_METADATA_HOST", metadata.get_host()}};
  Process demo({Path(SOURCE_DIR) / "scripts/run", "--demo"}, environment);
  EXPECT_THAT(wait_until([&] { return demo.read_stdout(); }, HasSubstr("Ctrl-C")),
              AllOf(HasSubstr("this-host"), HasSubstr("2 broken"), HasSubstr("2 in use"), HasSubstr("3 ready")));
  EXPECT_THAT(run_cli({"slice", "sim-1"}, environment).out, HasSubstr("worker 3 (sim-1-w-3) has 3 of 4 chips"));
  EXPECT_EQ(demo.stop(SIGTERM).status, 0);
  EXPECT_EQ(run_cli({"slices"}, environment).status, 3);
}

}  // namespace
}  // namespace slicewatch
