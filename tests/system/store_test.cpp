#include <sqlite3.h>
#include <sys/resource.h>

#include <csignal>
#include <future>

#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/test_etcd.h"

namespace slicewatch {
namespace {

// A connection to the registry's database, as another program would open it.
class SqliteConnection {
 public:
  explicit SqliteConnection(const Path& file) { sqlite3_open(file.c_str(), &handle_); }
  SqliteConnection(const SqliteConnection&) = delete;
  SqliteConnection& operator=(const SqliteConnection&) = delete;
  ~SqliteConnection() { sqlite3_close(handle_); }

  void execute_sql(const std::string& sql) {
    sqlite3_busy_timeout(handle_, 5000);
    ASSERT_EQ(sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr), SQLITE_OK) << sqlite3_errmsg(handle_);
  }

 private:
  sqlite3* handle_ = nullptr;
};

class StoreTest : public testing::Test {
 protected:
  StoreTest() {
    registry.add_hosts(
        {make_host_report("a0", "a", 0), make_host_report("a1", "a", 1), make_host_report("b0", "b", 0)});
  }

  std::string capture_startup_error(const std::string& listen = "127.0.0.1:0") const {
    const std::string content_before = read_file(database);
    const ProcessResult result =
        Process(make_command("slicewatch-registry", {"--state-dir", registry.get_state_dir(), "--listen", listen}))
            .wait();
    EXPECT_EQ(result.status, 1);
    EXPECT_TRUE(read_file(database) == content_before) << "the database was changed";
    return result.err;
  }

  TestRegistry registry;
  Path database = registry.get_state_dir() / "registry.db";
};

TEST_F(StoreTest, AcknowledgedChangesSurviveSigkill) {
  ASSERT_EQ(registry.send_request("DELETE", "/v1/hosts/b0").status, 204);
  const std::string token = registry.read_token("admin");
  registry.get_process().stop(SIGKILL);
  registry.start();
  EXPECT_EQ(registry.read_token("admin"), token);
  EXPECT_EQ(registry.describe_verdict("a"), "uncertain: silent_host 0, silent_host 1");
  EXPECT_EQ(registry.describe_verdict("b"), "unknown");
  EXPECT_EQ(registry.send_request("POST", "/v1/hosts/a0/heartbeat?revision=1", "agent", "", "another key").status, 403);
  EXPECT_EQ(registry.send_heartbeat("a0"), 204);
  EXPECT_EQ(registry.send_heartbeat("a1"), 204);
  EXPECT_EQ(registry.describe_verdict("a"), "ready");
}

Path get_fixture_path(const char* name) { return Path(SOURCE_DIR) / "tests/fixtures" / name; }

// Checks the contents of the format 1 fixtures, and returns the fence of a new reservation.
std::int64_t verify_format_1_state(const TestRegistry& registry) {
  const Json slice = registry.get_json("/v1/slices/old");
  EXPECT_EQ(registry.describe_verdict("old"), "broken: missing_chips 0, missing_worker 1, silent_host 0, busy 0");
  EXPECT_EQ(slice["since"], "2020-01-01T00:00:00Z");
  EXPECT_EQ(slice["reasons"][1]["since"], "2020-01-01T00:01:00Z");
  EXPECT_EQ(registry.get_json("/v1/hosts/old-0")["labels"]["team"], "vision");
  EXPECT_EQ(registry.send_heartbeat("old-0", "r7"), 204);
  EXPECT_THAT(http_get(registry.get_url() + "/v1/whoami", {{"Authorization", "Bearer old-token"}}).body,
              HasSubstr("ann"));
  EXPECT_THAT(registry.run_cli({"reservations", "job"}).out,
              AllOf(StartsWith("job is degraded"), HasSubstr("192.0.2.9  2,3")));
  EXPECT_EQ(registry.get_json("/v1/requests/etl")["allocated"][0]["resources"]["cpus"], 0.5);
  EXPECT_EQ(registry.get_json("/v1/events")["events"][0]["time"], "2100-01-01T00:00:00.123Z");
  EXPECT_EQ(registry.get_json("/v1/slices/old/history")["culprits"][0]["host_id"], "old-0");
  EXPECT_EQ(registry.get_json("/v1/cordons")["cordons"][1]["reason"], "fan");
  EXPECT_EQ(registry.get_json("/v1/demand?subcluster=train")["subclusters"][0]["host_shapes"][0]["pod_type"], "h100-8");
  registry.add_hosts({make_host_report("a0", "a", 0), make_host_report("a1", "a", 1)});
  return parse_json(registry.run_cli({"reserve", "--type", "v4", "--json"}).out)["fence"];
}

TEST_F(StoreTest, LoadsFormat1Database) {
  registry.get_process().stop(SIGTERM);
  for (const Path& file : {database, registry.get_state_dir() / "last-commit"}) std::filesystem::remove(file);
  SqliteConnection(database).execute_sql(read_file(get_fixture_path("format-1.sql")));
  // The first start migrates the database.
  registry.start();
  registry.get_process().stop(SIGKILL);
  registry.start();
  EXPECT_EQ(verify_format_1_state(registry), 42);
}

TEST(Format1, RestoresBackup) {
  TestEtcd etcd;
  Process(make_command("slicewatch-registry",
                       {"restore", get_fixture_path("format-1.backup"), "--etcd", etcd.start().get_url()}))
      .wait();
  const TestRegistry registry(etcd.make_registry_options());
  registry.wait_until_leader();
  EXPECT_EQ(registry.read_token("admin"), "old-admin");
  EXPECT_GT(verify_format_1_state(registry), 42);
}

TEST(Format1, LoadsEtcdKeysIncludingMultipartValuesAndJournal) {
  TestEtcd etcd;
  EtcdClient client = etcd.start().make_client();
  for (const auto& [key, value] :
       parse_json(read_file(get_fixture_path("format-1.etcd.json"))).get<std::map<std::string, std::string>>())
    client.run_transaction({}, {client.encode_put(key, value)}, 10s);
  TestRegistry registry(etcd.make_registry_options());
  registry.wait_until_leader();
  registry.get_process().stop(SIGTERM);
  registry.start();
  registry.wait_until_leader();
  EXPECT_THAT(registry.run_cli({"cordons"}).out,
              AllOf(HasSubstr("split"), HasSubstr("journal"), Not(HasSubstr("lifted"))));
}

TEST_F(StoreTest, LockedDatabaseDoesNotBlockHeartbeatsOrLoseChanges) {
  SqliteConnection connection(database);
  connection.execute_sql("BEGIN IMMEDIATE");
  auto blocked_response =
      std::async(std::launch::async, [&] { return registry.put_report(make_host_report("b1", "b", 1)); });
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("b"), "ready");
  EXPECT_EQ(registry.send_heartbeat("a0"), 204);
  EXPECT_EQ(registry.send_heartbeat("b1"), 409);
  EXPECT_THAT(blocked_response.get().body, AllOf(HasSubstr("503"), HasSubstr("locked")));

  connection.execute_sql("ROLLBACK");
  ASSERT_WITHIN_TIMEOUT(registry.send_heartbeat("b1"), 204);
  registry.get_process().stop(SIGKILL);
  registry.start();
  EXPECT_EQ(registry.send_heartbeat("b1"), 204);
}

TEST_F(StoreTest, FailedWriteReturns503AndRegistryRecovers) {
  const rlimit zero_limit{0, RLIM_INFINITY};
  rlimit original_limit{};
  ASSERT_EQ(prlimit(registry.get_process().get_pid(), RLIMIT_FSIZE, &zero_limit, &original_limit), 0);
  EXPECT_EQ(registry.put_report(make_host_report("b1", "b", 1)).status, 503);
  EXPECT_EQ(registry.send_heartbeat("a0"), 204);
  for (int attempt = 0; attempt < 2; ++attempt) EXPECT_EQ(registry.send_request("DELETE", "/v1/hosts/a1").status, 503);
  ASSERT_EQ(prlimit(registry.get_process().get_pid(), RLIMIT_FSIZE, &original_limit, nullptr), 0);
  ASSERT_WITHIN_TIMEOUT(registry.put_report(make_host_report("b1", "b", 1)).status, 200);
}

TEST_F(StoreTest, UnstoredGrantIsNotReported) {
  registry.run_cli({"reserve", "first", "--type", "v4"});
  registry.run_cli({"reserve", "second", "--type", "v4", "--queue"});
  const rlimit zero_limit{0, RLIM_INFINITY};
  ASSERT_EQ(prlimit(registry.get_process().get_pid(), RLIMIT_FSIZE, &zero_limit, nullptr), 0);
  EXPECT_EQ(registry.send_request("POST", "/v1/reservations/first/renew").status, 200);
  EXPECT_EQ(registry.send_request("DELETE", "/v1/reservations/first").status, 503);
  for (const char* target : {"/v1/reservations/second", "/v1/reservations"})
    EXPECT_EQ(registry.send_request("GET", target).status, 503);
  registry.send_request("DELETE", "/v1/reservations/second");
  EXPECT_THAT(registry.run_cli({"reserve", "--type", "v4"}).err, HasSubstr("is withdrawn"));
  EXPECT_EQ(registry.describe_verdict("a"), "ready");
}

TEST_F(StoreTest, DamagedDatabaseIsReportedAndNotModified) {
  EXPECT_EQ(registry.get_process().stop(SIGTERM).status, 0);
  const std::string original = read_file(database);
  for (const std::string& content : {std::string(), std::string(8192, 'x'), original.substr(0, 5000),
                                     original.substr(0, 4096) + std::string(original.size() - 4096, '\x7f')}) {
    write_file(database, content);
    EXPECT_THAT(capture_startup_error(), HasSubstr("registry.db is damaged"));
  }
  for (const auto& [sql, expected_error] :
       Fields{{"UPDATE records SET value = '{' WHERE key = 'host/a1'", "record \"host/a1\": malformed JSON"},
              {R"(UPDATE records SET value = replace(value, '"cpus":4', '"cpus":5') WHERE key = 'host/a1')",
               "record \"host/a1\": the checksum does not match"},
              {"DELETE FROM records WHERE key = 'host/a1'", "a record was deleted"},
              {"PRAGMA user_version = 3", "has format 3"},
              {"PRAGMA application_id = 1", "not a slicewatch database"}}) {
    write_file(database, original);
    SqliteConnection(database).execute_sql(sql);
    EXPECT_THAT(capture_startup_error(), HasSubstr(expected_error));
  }
}

TEST_F(StoreTest, ResetDropsOnlyDamagedRecord) {
  registry.get_process().stop(SIGTERM);
  SqliteConnection(database).execute_sql("UPDATE records SET value = value || ' ' WHERE key = 'host/a1'");
  EXPECT_THAT(registry.run_command({"reset"}).err,
              AllOf(HasSubstr("\"host/a1\" in the store is damaged"), HasSubstr("now holds 2 hosts")));
  registry.start();
  EXPECT_EQ(registry.send_heartbeat("a0"), 204);
  EXPECT_EQ(registry.send_heartbeat("a1"), 404);
}

TEST_F(StoreTest, ResetKeepsIntactRecordsAfterFailedIntegrityCheck) {
  registry.get_process().stop(SIGTERM);
  std::string content = read_file(database);
  content.replace(content.find("host/a1#"), 7, "host/a9");
  write_file(database, content);
  EXPECT_THAT(registry.run_command({"reset"}).err,
              AllOf(HasSubstr("cannot be opened"), HasSubstr("now holds 2 hosts")));
  registry.start();
  EXPECT_EQ(registry.send_heartbeat("a0"), 204);
}

TEST_F(StoreTest, SecondRegistryCannotUseSamePortOrStateDirectory) {
  EXPECT_THAT(capture_startup_error(registry.get_url().substr(7)), HasSubstr("Address already in use"));
  EXPECT_THAT(capture_startup_error(), HasSubstr("in use by another process"));
  EXPECT_EQ(registry.describe_verdict("a"), "ready");
}

}  // namespace
}  // namespace slicewatch
