// Tests stores that are internally consistent but lack acknowledged changes.

#include <csignal>

#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/test_etcd.h"

namespace slicewatch {
namespace {

std::int64_t reserve_new_slice(const TestRegistry& registry, const std::string& name) {
  registry.wait_until_leader();
  registry.add_hosts({make_host_report(name + '0', name, 0), make_host_report(name + '1', name, 1)});
  return parse_json(registry.run_cli({"reserve", name, "--slice", name, "--json"}).out)["fence"];
}

void expect_damaged_store_exit(const ProcessResult& result) {
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, AllOf(HasSubstr("slicewatch-registry restore"), HasSubstr("slicewatch-registry reset")));
}

class LostSqliteCommits : public testing::TestWithParam<std::string> {};

TEST_P(LostSqliteCommits, PreventStartupUntilResetAndFencesKeepIncreasing) {
  TestRegistry registry;
  const std::string revoked_token =
      parse_json(registry.run_cli({"join-token", "--role", "admin", "--name", "leaked", "--json"}).out)["token"];
  // A clean shutdown checkpoints the token from the write-ahead log into the database.
  registry.get_process().stop(SIGTERM);
  registry.start();
  registry.run_cli({"revoke", "leaked"});
  const std::int64_t fence = reserve_new_slice(registry, "a");
  registry.get_process().stop(SIGKILL);

  const Path wal_file = registry.get_state_dir() / "registry.db-wal";
  std::string wal_content = read_file(wal_file);
  std::filesystem::remove(registry.get_state_dir() / "registry.db-shm");
  if (GetParam() == "TruncatedLog") write_file(wal_file, wal_content.substr(0, wal_content.size() / 2));
  if (GetParam() == "FlippedBitInLog") {
    wal_content[100] ^= 1;
    write_file(wal_file, wal_content);
  }
  if (GetParam() == "MissingLog" || GetParam() == "MissingBoth") std::filesystem::remove(wal_file);
  if (GetParam() == "MissingDatabase" || GetParam() == "MissingBoth")
    std::filesystem::remove(registry.get_state_dir() / "registry.db");
  for (int count = 0; count < 2; ++count) expect_damaged_store_exit(registry.run_command());

  ASSERT_EQ(registry.run_command({"reset"}).status, 0);
  registry.start();
  EXPECT_GT(reserve_new_slice(registry, "b"), fence);
  EXPECT_EQ(http_get(registry.get_url() + "/v1/whoami", {{"Authorization", "Bearer " + revoked_token}}).status, 401);
}

INSTANTIATE_TEST_SUITE_P(, LostSqliteCommits,
                         testing::Values("MissingLog", "TruncatedLog", "FlippedBitInLog", "MissingDatabase",
                                         "MissingBoth"),
                         [](const auto& parameter_info) { return parameter_info.param; });

TEST(LostEtcdCommits, StopLeaderAndStandbyUntilReset) {
  const TemporaryDirectory directory;
  TestEtcd etcd;
  TestRegistry leader(etcd.start().make_registry_options());
  reserve_new_slice(leader, "a");
  TestRegistry standby(etcd.make_registry_options());
  ASSERT_EQ(etcd.run_etcdctl({"snapshot", "save", directory / "snapshot"}).status, 0);
  const std::int64_t fence = reserve_new_slice(leader, "b");
  for (const char* file : {"store", "last-commit"})
    ASSERT_WITHIN_TIMEOUT(
        read_trimmed_file(standby.get_state_dir() / file) == read_trimmed_file(leader.get_state_dir() / file), true)
        << file;

  etcd.restore_snapshot(directory / "snapshot");
  for (TestRegistry* registry : {&leader, &standby}) {
    expect_damaged_store_exit(registry->get_process().wait());
    expect_damaged_store_exit(registry->run_command());
  }
  ASSERT_EQ(standby.run_command({"reset"}).status, 0);
  leader.start();
  EXPECT_GT(reserve_new_slice(leader, "c"), fence);
  EXPECT_EQ(leader.get_json("/v1/reservations/a")["fence"], 1);
}

TEST(LostEtcdCommits, DeletionOfAllKeysStopsLeaderUntilReset) {
  TestEtcd etcd;
  TestRegistry registry(etcd.start().make_registry_options());
  const std::int64_t fence = reserve_new_slice(registry, "a");
  etcd.run_etcdctl({"del", "--prefix", "/slicewatch/"});
  expect_damaged_store_exit(registry.get_process().wait());
  ASSERT_EQ(registry.run_command({"reset"}).status, 0);
  registry.start();
  EXPECT_GT(reserve_new_slice(registry, "a"), fence);
}

TEST(Reset, RejectsNonexistentStateDirectory) {
  const TemporaryDirectory directory;
  EXPECT_EQ(Process(make_command("slicewatch-registry", {"reset", "--state-dir", directory / "typo"})).wait().status,
            2);
  EXPECT_FALSE(std::filesystem::exists(directory / "typo"));
}

}  // namespace
}  // namespace slicewatch
