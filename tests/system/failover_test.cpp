#include <sys/resource.h>

#include <csignal>
#include <future>

#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/test_etcd.h"

namespace slicewatch {
namespace {

// Two registries with TLS on one etcd. `first` is the leader, and the reservation "job" holds the slice "a".
class StandbyTest : public testing::Test {
 protected:
  explicit StandbyTest(const char* lease_ttl = "8s")
      : options(etcd.start().make_registry_options({"--listen", "0.0.0.0:0"}, lease_ttl)) {}

  void SetUp() override {
    first.wait_until_leader();
    first.add_hosts({make_host_report("a0", "a", 0), make_host_report("a1", "a", 1), make_host_report("b0", "b", 0),
                     make_host_report("b1", "b", 1)});
    ASSERT_EQ(first.run_cli({"reserve", "job", "--slice", "a", "--ttl", "10m"}).status, 0);
    second.emplace(options);
    ASSERT_WITHIN_TIMEOUT(second->read_pin(), first.read_pin());
  }

  ProcessResult run_cli_with_both_urls(Arguments arguments) const {
    return run_cli(std::move(arguments), {{"SLICEWATCH_REGISTRY", first.get_url() + ',' + second->get_url()},
                                          {"SLICEWATCH_TOKEN", first.read_token("admin")},
                                          {"SLICEWATCH_PIN", first.read_pin()}});
  }

  TestEtcd etcd;
  Arguments options;
  TestRegistry first{options};
  std::optional<TestRegistry> second;
};

// Uses a shorter lease, because these tests wait for it to expire.
class FailoverTest : public StandbyTest {
 protected:
  FailoverTest() : StandbyTest("4s") {}
};

TEST_F(StandbyTest, HasSecretsAndServesOnlyHealthAndMetrics) {
  EXPECT_EQ(second->read_token("admin"), first.read_token("admin"));
  EXPECT_EQ(second->send_request("GET", "/healthz").status, 200);
  for (const char* target : {"/readyz", "/v1/counts", "/v1/reservations/job"})
    EXPECT_THAT(second->send_request("GET", target).body, AllOf(HasSubstr("503"), HasSubstr("it is a standby")));
  EXPECT_EQ(second->send_heartbeat("a0"), 503);

  Json response_body;
  ASSERT_WITHIN_TIMEOUT(
      (response_body = parse_json(first.run_cli({"join-token", "--role", "reader", "--json"}).out))["registry"].size(),
      2U);
  const auto scrape_metrics = [&](const std::string& token) {
    return HttpClient()
        .send({"GET",
               second->get_url() + "/metrics",
               {{"Authorization", "Bearer " + token}},
               "",
               10s,
               9999,
               first.read_pin()})
        .body;
  };
  ASSERT_WITHIN_TIMEOUT(scrape_metrics(response_body["token"]),
                        HasSubstr("slicewatch_registry_role{role=\"standby\"} 1"));
  EXPECT_THAT(scrape_metrics("wrong"), HasSubstr("401"));
  EXPECT_THAT(run_cli({"reservations"}, {{"XDG_STATE_HOME", second->get_state_home()}}).out, HasSubstr("job"));
}

TEST_F(FailoverTest, CliRetriesDuringFailoverWithoutDataLoss) {
  first.run_cli({"cordon", "--host", "b0"});
  const std::int64_t last_event = first.get_json("/v1/events")["last"];
  first.get_process().stop(SIGKILL);
  ASSERT_WITHIN_TIMEOUT(run_cli_with_both_urls({"reservations", "job"}).out, StartsWith("job is held"));
  for (const char* host : {"a0", "a1", "b0", "b1"}) EXPECT_EQ(second->send_heartbeat(host), 204);
  EXPECT_EQ(second->describe_verdict("b"), "draining: cordoned 0");
  EXPECT_EQ(second->get_json(fmt::format("/v1/events?after={}", last_event))["events"][0]["type"], "registry_started");
  second->run_cli({"release", "job"});
  EXPECT_EQ(parse_json(second->run_cli({"reserve", "--type", "v4", "--json"}).out)["fence"], 2);
}

TEST_F(FailoverTest, FrozenLeaderResumesAsStandbyAndCanBeReelected) {
  const std::string version = first.get_json("/v1/reservations/job")["version"];
  auto long_poll = std::async(std::launch::async, [&] {
    return first.send_request("GET", "/v1/reservations/job?wait_seconds=2&version=" + version);
  });
  std::this_thread::sleep_for(300ms);
  first.get_process().send_signal(SIGSTOP);
  second->wait_until_leader();
  EXPECT_EQ(run_cli_with_both_urls({"release", "job"}).status, 0);
  first.get_process().send_signal(SIGCONT);
  EXPECT_EQ(first.send_request("POST", "/v1/reservations/job/renew").status, 503);
  EXPECT_EQ(long_poll.get().status, 503);

  EXPECT_EQ(second->get_process().stop(SIGTERM).status, 0);
  first.wait_until_leader();
  EXPECT_EQ(first.send_request("GET", "/v1/reservations/job").status, 404);
}

TEST_F(FailoverTest, OnlyOneRegistryServesAfterEarlyLeaseRevocation) {
  // `first` is frozen, so it cannot detect the revocation. Only the end of its validity period stops it from serving.
  const std::int64_t lease = etcd.make_client().read_range({"control/leader"}, 10s).entries.at(0).lease_id;
  first.get_process().send_signal(SIGSTOP);
  EXPECT_EQ(etcd.run_etcdctl({"lease", "revoke", fmt::format("{:x}", lease)}).status, 0);
  second->wait_until_leader();
  etcd.get_process().send_signal(SIGSTOP);
  first.get_process().send_signal(SIGCONT);
  EXPECT_EQ(first.send_request("GET", "/v1/counts").status, 503);
}

TEST_F(StandbyTest, HeartbeatsAndRenewalsDoNotWriteToEtcd) {
  first.get_json("/v1/events");
  const std::int64_t revision_before = etcd.read_revision();
  for (int count = 0; count < 50; ++count) {
    ASSERT_EQ(first.send_heartbeat("a0"), 204);
    ASSERT_EQ(first.send_request("POST", "/v1/reservations/job/renew").status, 200);
  }
  EXPECT_EQ(etcd.read_revision(), revision_before);
}

TEST_F(StandbyTest, TokenReplacedOnLeaderIsReplacedOnStandby) {
  const std::string old_token = first.read_token("user");
  // Simulates a full disk, which must not terminate the standby.
  const rlimit zero_limit{0, RLIM_INFINITY};
  rlimit original_limit{};
  ASSERT_EQ(prlimit(second->get_process().get_pid(), RLIMIT_FSIZE, &zero_limit, &original_limit), 0);
  std::filesystem::remove(first.get_state_dir() / "tokens/user");
  first.get_process().send_signal(SIGHUP);
  ASSERT_WITHIN_TIMEOUT(std::filesystem::exists(second->get_state_dir() / "tokens/user.replaced.new"), true);
  ASSERT_EQ(prlimit(second->get_process().get_pid(), RLIMIT_FSIZE, &original_limit, nullptr), 0);
  ASSERT_WITHIN_TIMEOUT(second->read_token("user"), Not(old_token));
  EXPECT_EQ(second->read_token("user"), first.read_token("user"));

  write_file(second->get_state_dir() / "tokens/user", old_token);
  second->get_process().send_signal(SIGHUP);
  ASSERT_WITHIN_TIMEOUT(second->read_token("user"), first.read_token("user"));
  EXPECT_THAT(second->get_process().read_stderr(), HasSubstr("user.replaced"));
}

TEST(FailoverWithAgents, UnreachableLeaderResignsWithoutMarkingHostsDead) {
  TestEtcd etcd;
  const Arguments options{"--etcd", etcd.start().get_url(), "--etcd-lease", "3s"};
  const TestRegistry first(options);
  first.wait_until_leader();
  const TestRegistry second(options);
  ASSERT_WITHIN_TIMEOUT(second.read_token("agent"), first.read_token("agent"));
  first.add_hosts({make_host_report("a0", "a", 0), make_host_report("a1", "a", 1)});
  ASSERT_WITHIN_TIMEOUT(second.send_heartbeat("a0") + second.send_heartbeat("a1"), 2 * 204);
  second.wait_until_leader();
  EXPECT_THAT(second.get_json("/v1/events?type=host_dead")["events"], Json::array());
}

TEST(FailoverWithAgents, LeaderOrEtcdOutageMarksNoHostDeadAndExpiresNoReservation) {
  TestEtcd etcd;
  const Arguments options{"--etcd", etcd.start().get_url(), "--etcd-lease", "3s"};
  TestRegistry first(options);
  first.wait_until_leader();
  TestRegistry second(options);
  MockHost host;
  host.environment["TPU_ACCELERATOR_TYPE"] = "v6e-8";
  const TestAgent agent(host.add_tpus("v6e", 8), first, {"--registry", first.get_url() + ',' + second.get_url()});
  ASSERT_WITHIN_TIMEOUT(first.get_json("/v1/counts")["ready"], 1);
  const Process job(make_command("slicewatch", {"run", "--type", "v6e", "--ttl", "4s", "--", "sh", "-c",
                                                "echo started; exec sleep 100"}),
                    {{"SLICEWATCH_REGISTRY", first.get_url() + ',' + second.get_url()},
                     {"SLICEWATCH_TOKEN", first.read_token("user")}});
  ASSERT_WITHIN_TIMEOUT(job.read_stdout(), "started\n");

  first.get_process().stop(SIGKILL);
  ASSERT_WITHIN_TIMEOUT(second.get_json("/v1/counts")["in_use"], 1)
      << second.get_process().read_stderr() << job.read_stderr();
  etcd.get_process().stop(SIGKILL);
  ASSERT_WITHIN_TIMEOUT(second.send_request("GET", "/v1/counts").body, HasSubstr("lease cannot be confirmed"));
  ASSERT_FOR_DURATION(5s, second.send_request("GET", "/readyz").status, 503);
  etcd.start();
  ASSERT_WITHIN_TIMEOUT(second.get_json("/v1/counts")["in_use"], 1)
      << second.get_process().read_stderr() << job.read_stderr();
  EXPECT_THAT(second.get_json("/v1/events?type=host_dead,reservation_lapsed")["events"], Json::array());
  job.send_signal(SIGTERM);
  ASSERT_WITHIN_TIMEOUT(second.get_json("/v1/counts")["ready"], 1);
}

}  // namespace
}  // namespace slicewatch
