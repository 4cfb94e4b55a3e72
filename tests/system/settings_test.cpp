#include "agent/settings.h"
#include "registry/server/settings.h"
#include "tests/support/checks.h"
#include "tests/support/services.h"

namespace slicewatch {
namespace {

class SettingsTest : public testing::Test {
 protected:
  Arguments write_config(std::string_view text) { return {"--config", write_file(directory / "agent.toml", text)}; }

  std::string capture_config_error(std::string_view text) {
    const ProcessResult result = host.run_cli({"probe", "--config", write_config(text).back()});
    EXPECT_EQ(result.status, 2) << text;
    return result.err;
  }

  TemporaryDirectory directory;
  MockHost host;
};

TEST_F(SettingsTest, IgnoresByteOrderMarkCrlfAndWhitespace) {
  host.add_tpus("v5p", 4);
  const Report expected = host.run_probe(
      write_config("subcluster = 'a'\n[labels]\nteam = 'b'\n[slice]\nname = 'c'\ntopology = '2x2x2'\nworker_id = 1\n"));
  EXPECT_EQ(expected.slice, (Membership{"c", "", {"v5p-16", "2x2x2", 2, 4, true}, 1}));
  EXPECT_EQ(host.run_probe(write_config(
                "\xef\xbb\xbfsubcluster = \"a \"\r\n\r\n[labels] # comment\r\n\tteam='b'\r\n[slice]\r\nname = 'c'\r\n"
                "topology = '2 X 2 X 2'\r\nchips_per_host = '2, 2, 1'\r\nworker_id = '1'")),
            expected);
}

TEST_F(SettingsTest, ErrorNamesFileLineAndKey) {
  EXPECT_THAT(capture_config_error("\nsubclustre = 'a'"),
              HasSubstr("agent.toml:2: subclustre: no such setting; the nearest is \"subcluster\""));
  EXPECT_THAT(capture_config_error("[slice]\nworkerid = 1"), HasSubstr("\"slice.worker_id\""));
  EXPECT_THAT(capture_config_error("[slice]\nsubcluster = 'a'"), HasSubstr("above the first [table]"));
  EXPECT_THAT(capture_config_error("hosts = 2"), HasSubstr("belongs under [slice]"));
  EXPECT_THAT(capture_config_error("[slise]"),
              HasSubstr("agent.toml:1: slise: no such table; the nearest is \"slice\""));
  EXPECT_THAT(capture_config_error("[slice]\nname = ['a', 'b']"), HasSubstr("not a name"));
  EXPECT_THAT(capture_config_error("slice = 'a'"), HasSubstr("must be a table"));
  EXPECT_THAT(capture_config_error("[slice]\nhosts = 0"),
              HasSubstr("agent.toml:2: slice.hosts: \"0\" is not an integer from 1"));
  EXPECT_THAT(capture_config_error("[slice]\nhosts = 2\nworker_id = 2"),
              HasSubstr("agent.toml: [slice]: worker_id is 2"));
  EXPECT_THAT(capture_config_error("[slice]\npod_type = 'v4-16'\nhosts = 3"), HasSubstr("do not match the 8 chips"));
  EXPECT_THAT(capture_config_error("[labels]\nteam = 'a b'"), HasSubstr("not a label value"));
  EXPECT_THAT(capture_config_error("subcluster = training"), HasSubstr("agent.toml:1: not valid TOML"));
  EXPECT_THAT(host.run_cli({"probe", "--config", directory / "absent"}).err, HasSubstr("No such file"));
}

TEST_F(SettingsTest, FlagsOverrideEnvironmentWhichOverridesFile) {
  const TestRegistry registry;
  const std::string token = write_file(directory / "token", "\xef\xbb\xbf" + registry.read_token("agent") + " \r\n");
  const Arguments config_arguments =
      write_config("registry = ['http://127.0.0.1:1']\nsubcluster = 'file'\nhost_id = 'h'\nlisten = '127.0.0.1:0'");
  host.environment["SLICEWATCH_REGISTRY"] = registry.get_url();
  const Process agent(
      make_command("slicewatch-agent", {config_arguments[0], config_arguments[1], "--subcluster", "flag",
                                        "--token-file", token, "--state-dir", directory / "state"}),
      host.environment);
  ASSERT_WITHIN_TIMEOUT(Json(registry.get_json("/v1/hosts/h")["labels"][kSubclusterLabel]), Json("flag"));
}

TEST_F(SettingsTest, AgentListensOnlyOnLoopback) {
  EXPECT_THAT(capture_config_error("listen = '0.0.0.0:7421'"), HasSubstr("is not loopback"));
}

TEST_F(SettingsTest, PackagedFilesAreValidWithAllExamplesUncommented) {
  const auto uncomment_examples = [](const char* name) {
    std::string text;
    const std::string packaged = read_file(Path(SOURCE_DIR) / "packaging" / name);
    for (const auto line : split(packaged, '\n'))
      text += fmt::format("{}\n", line.starts_with('#') && !line.starts_with("# ") ? line.substr(1) : line);
    return text;
  };
  EXPECT_EQ(read_agent_settings(make_agent_setting_sources(write_config(uncomment_examples("agent.toml")).back()))
                .host.slice.name,
            "rack-7");
  EXPECT_EQ(read_registry_settings({.explicit_file = write_config(uncomment_examples("registry.toml")).back()})
                .fleet_config.slice_overrides.size(),
            1);
}

TEST_F(SettingsTest, RegistryRejectsInvalidSettings) {
  for (const auto& [flag, cause] : Fields{{"--listen=registry.example:7420", "no IP address"},
                                          {"--tls-key=key", "must be set together"},
                                          {"--silent-after=600ms", "at least twice"},
                                          {"--dead-after=1s", "longer than silent_after"},
                                          {"--dead-after=5", "not a duration"}}) {
    const ProcessResult result =
        Process(make_command("slicewatch-registry", {flag, "--state-dir", directory / "state"})).wait();
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
  EXPECT_FALSE(std::filesystem::exists(directory / "state"));
}

}  // namespace
}  // namespace slicewatch
