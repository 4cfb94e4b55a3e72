#include <csignal>

#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/test_etcd.h"

namespace slicewatch {
namespace {

class BackupTest : public testing::Test {
 protected:
  BackupTest() {
    registry.add_hosts({make_host_report("a0", "a", 0), make_host_report("a1", "a", 1), make_host_report("b0", "b", 0),
                        make_host_report("b1", "b", 1)});
    registry.run_cli({"reserve", "job", "--slice", "a", "--ttl", "10m"});
  }

  static ProcessResult run_registry_command(const Arguments& arguments) {
    return Process(make_command("slicewatch-registry", arguments)).wait();
  }

  static std::int64_t reserve_and_get_fence(const TestRegistry& target_registry) {
    target_registry.send_heartbeat("b0");
    target_registry.send_heartbeat("b1");
    const Json response_body = parse_json(target_registry.run_cli({"reserve", "--slice", "b", "--json"}).out);
    target_registry.run_cli({"release", response_body["id"]});
    return response_body["fence"];
  }

  TemporaryDirectory directory;
  std::string backup_file = directory / "backup";
  TestRegistry registry{kTlsArguments};
};

TEST_F(BackupTest, MigratesRunningFleetWithSecretsToEtcdAndBack) {
  const std::string named_token =
      parse_json(registry.run_cli({"join-token", "--role", "reader", "--json"}).out)["token"];
  const auto expect_same_fleet = [&](const TestRegistry& target_registry) {
    target_registry.wait_until_leader();
    EXPECT_EQ(target_registry.read_pin(), registry.read_pin());
    EXPECT_EQ(target_registry.read_token("agent"), registry.read_token("agent"));
    EXPECT_THAT(run_cli({"reservations", "job"}, {{"SLICEWATCH_REGISTRY", target_registry.get_url()},
                                                  {"SLICEWATCH_TOKEN", named_token},
                                                  {"SLICEWATCH_PIN", target_registry.read_pin()}})
                    .out,
                StartsWith("job is held"));
  };
  EXPECT_THAT(run_registry_command({"backup", backup_file, "--state-dir", registry.get_state_dir()}).err,
              HasSubstr("4 hosts, 1 reservation and 1 named"));
  EXPECT_EQ(std::filesystem::status(backup_file).permissions(), std::filesystem::perms(0600));
  const std::int64_t fence_after_backup = reserve_and_get_fence(registry);

  TestEtcd etcd;
  ASSERT_EQ(run_registry_command({"restore", backup_file, "--etcd", etcd.start().get_url()}).status, 0);
  const TestRegistry etcd_registry(etcd.make_registry_options({"--listen", "0.0.0.0:0"}));
  expect_same_fleet(etcd_registry);
  write_file(backup_file, run_registry_command({"--etcd", etcd.get_url(), "backup", "-"}).out);
  const std::int64_t fence_in_etcd = reserve_and_get_fence(etcd_registry);
  EXPECT_GT(fence_in_etcd, fence_after_backup);

  const TestRegistry sqlite_registry(kTlsArguments);
  ASSERT_EQ(run_registry_command({"restore", backup_file, "--state-dir", sqlite_registry.get_state_dir()}).status, 0);
  ASSERT_WITHIN_TIMEOUT(sqlite_registry.read_pin(), registry.read_pin());
  expect_same_fleet(sqlite_registry);
  EXPECT_GT(reserve_and_get_fence(sqlite_registry), fence_in_etcd);
}

TEST_F(BackupTest, RestoreOverRunningFleetRequiresReplaceFlag) {
  run_registry_command({"backup", backup_file, "--state-dir", registry.get_state_dir()});
  TestEtcd etcd;
  const TestRegistry etcd_registry(etcd.start().make_registry_options());
  const TestRegistry sqlite_registry;
  for (const auto& [target, store_options] : {std::pair{&etcd_registry, Arguments{"--etcd", etcd.get_url()}},
                                              {&sqlite_registry, {"--state-dir", sqlite_registry.get_state_dir()}}}) {
    const TestRegistry& target_registry = *target;
    target_registry.wait_until_leader();
    target_registry.add_hosts({make_host_report("other", "c", 0)});
    const std::string token = target_registry.read_token("admin");
    const ProcessResult result = run_registry_command(concat_arguments({"restore", backup_file}, store_options));
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, HasSubstr("already holds a fleet, with 1 host"));
    EXPECT_EQ(target_registry.read_token("admin"), token);
    EXPECT_EQ(target_registry.send_heartbeat("other"), 204);

    EXPECT_EQ(run_registry_command(concat_arguments({"restore", backup_file, "--replace"}, store_options)).status, 0);
    EXPECT_NE(target_registry.send_request("GET", "/v1/hosts/other").status, 200);
    ASSERT_WITHIN_TIMEOUT(target_registry.get_json("/v1/reservations/job")["state"], "held");
    EXPECT_EQ(target_registry.send_heartbeat("other"), 404);
    EXPECT_EQ(read_trimmed_file(target_registry.get_state_dir() / "tokens/admin.replaced"), token);
  }
}

TEST_F(BackupTest, InvalidBackupIsRejectedWithoutChanges) {
  run_registry_command({"backup", backup_file, "--state-dir", registry.get_state_dir()});
  const std::string original = read_file(backup_file);
  std::string newer_format = original;
  newer_format.replace(newer_format.find("format 2"), 8, "format 3");
  std::string corrupted = original;
  corrupted.replace(corrupted.find("job"), 3, "jab");
  for (const auto& [content, expected_error] :
       Fields{{"", "not a slicewatch backup"},
              {original.substr(0, original.rfind("sha256 ")), "truncated or corrupt"},
              {corrupted, "truncated or corrupt"},
              {newer_format, "has format 3"}}) {
    EXPECT_THAT(
        run_registry_command({"restore", write_file(backup_file, content), "--state-dir", directory / "new"}).err,
        HasSubstr(expected_error));
    EXPECT_FALSE(std::filesystem::exists(directory / "new"));
  }
}

TEST_F(BackupTest, RejectsOverwritingOtherFilesAndMissingStore) {
  const Path database = registry.get_state_dir() / "registry.db";
  EXPECT_THAT(run_registry_command({"backup", database, "--state-dir", registry.get_state_dir()}).err,
              HasSubstr("is not a backup"));
  EXPECT_THAT(run_registry_command({"backup", backup_file, "--state-dir", directory / "typo"}).err,
              HasSubstr("nothing to back up"));
  EXPECT_FALSE(std::filesystem::exists(directory / "typo"));
  for (int count = 0; count < 2; ++count)
    EXPECT_EQ(run_registry_command({"backup", backup_file, "--state-dir", registry.get_state_dir()}).status, 0);
}

TEST_F(BackupTest, IncludesTokenThatWasReplacedAndReinstated) {
  TestRegistry source;
  const Path token_file = source.get_state_dir() / "tokens/agent";
  const std::string original = read_file(token_file);
  source.get_process().stop(SIGTERM);
  std::filesystem::remove(token_file);
  source.start();
  source.get_process().stop(SIGTERM);
  write_private_file(token_file, original);
  source.start();
  source.run_command({"backup", backup_file});

  const TestRegistry destination;
  destination.run_command({"restore", backup_file, "--replace"});
  EXPECT_EQ(read_file(destination.get_state_dir() / "tokens/agent"), original);
}

TEST_F(BackupTest, RestoreKeepsRevocationsAndLogsDroppedRecords) {
  TestEtcd etcd;
  TestRegistry etcd_registry(etcd.start().make_registry_options());
  TestRegistry sqlite_registry;
  for (TestRegistry* target_registry : {&etcd_registry, &sqlite_registry}) {
    target_registry->wait_until_leader();
    const auto make_token = [&](const char* name) -> std::string {
      return parse_json(
          target_registry->run_cli({"join-token", "--role", "admin", "--name", name, "--json"}).out)["token"];
    };
    const auto get_status = [&](const std::string& token) {
      return http_get(target_registry->get_url() + "/v1/whoami", {{"Authorization", "Bearer " + token}}).status;
    };
    const std::string valid_token = make_token("valid");
    const std::string revoked_token = make_token("leaked");
    const std::string replaced_token = target_registry->read_token("user");
    target_registry->run_command({"backup", backup_file});

    target_registry->run_cli({"revoke", "leaked"});
    std::filesystem::remove(target_registry->get_state_dir() / "tokens/user");
    target_registry->get_process().send_signal(SIGHUP);
    ASSERT_WITHIN_TIMEOUT(get_status(replaced_token), 401);
    const std::string replacement_token = target_registry->read_token("user");
    target_registry->add_hosts({make_host_report("a0", "a", 0), make_host_report("a1", "a", 1)});
    target_registry->run_cli({"reserve", "later", "--slice", "a"});
    target_registry->run_cli({"cordon", "a0", "--reason", "fan"});
    EXPECT_THAT(target_registry->run_command({"restore", backup_file, "--replace"}).err,
                AllOf(HasSubstr("the reservation later of admin, whose job may still run on a"),
                      HasSubstr("the cordon of the host a0, set by admin: fan"), HasSubstr("leaked is omitted"),
                      HasSubstr("tokens/user is omitted")));
    ASSERT_WITHIN_TIMEOUT(get_status(valid_token), 200);
    EXPECT_EQ(get_status(revoked_token), 401);
    EXPECT_EQ(get_status(replaced_token), 401);
    EXPECT_EQ(get_status(replacement_token), 200);
  }
}

}  // namespace
}  // namespace slicewatch
