#include <csignal>
#include <future>

#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"
#include "tests/support/test_server.h"

namespace slicewatch {
namespace {

class ReserveTest : public testing::Test {
 protected:
  ReserveTest() {
    for (const int worker : {0, 1}) {
      Report host = make_host_report(fmt::format("a{}", worker), "a", worker);
      host.address = fmt::format("192.0.2.{}", 10 + worker);
      registry.add_hosts({host});
    }
  }

  Process start_cli(Arguments arguments) const {
    return {make_command("slicewatch", std::move(arguments)),
            {{"SLICEWATCH_REGISTRY", registry.get_url()}, {"SLICEWATCH_TOKEN", registry.read_token("user")}}};
  }

  Process start_job(const std::string& script, Arguments options = {}) const {
    options.insert(options.begin(), {"run", "--type", "v4-16"});
    options.insert(options.end(), {"--", "sh", "-c", script});
    return start_cli(options);
  }

  void report_missing_chip() const {
    Report host = make_host_report("a1", "a", 1);
    host.address = "192.0.2.11";
    host.chips.pop_back();
    registry.put_report(host, "2");
  }

  void send_heartbeats() const {
    for (const char* id : {"a0", "a1"}) registry.send_heartbeat(id);
  }

  TestRegistry registry;
};

TEST_F(ReserveTest, ReservesRenewsAndReleases) {
  EXPECT_THAT(registry.run_cli({"reserve", "job", "--slice", "a"}).out,
              AllOf(StartsWith("job is held: a"), HasSubstr("192.0.2.11")));
  const ProcessResult rejected = registry.run_cli({"reserve", "--type", "v4-16"});
  EXPECT_EQ(rejected.status, 1);
  EXPECT_THAT(rejected.err, HasSubstr("0 ready, 1 held by job"));
  EXPECT_EQ(registry.run_cli({"reserve", "job", "--type", "v4-32"}).status, 2);
  EXPECT_EQ(start_cli({"release", "job"}).wait().status, 3);
  EXPECT_THAT(registry.run_cli({"reservations", "job", "--workers"}).out,
              StartsWith("192.0.2.10 JAX_COORDINATOR_ADDRESS=192.0.2.10:8482 "));
  EXPECT_THAT(registry.run_cli({"reservations"}).out, HasSubstr("1 slice named a"));
  EXPECT_EQ(registry.get_json("/v1/counts?reservation=job")["ready_or_mine"], 1);
  EXPECT_EQ(registry.get_json("/v1/counts?mine=true")["ready_or_mine"], 0);
  EXPECT_EQ(registry.run_cli({"renew", "job"}).status, 0);
  EXPECT_EQ(registry.run_cli({"release", "job", "job"}).out, "Released job.\nThere is no reservation job.\n");
}

TEST_F(ReserveTest, GrantsOneOfConcurrentRequestsAndSurvivesCrash) {
  std::vector<std::future<int>> calls(16);
  for (std::size_t index = 0; index < calls.size(); ++index) {
    calls[index] = std::async(std::launch::async, [&, index] {
      return registry.send_request("PUT", fmt::format("/v1/reservations/r{}", index), "user", R"({"type":"v4"})")
          .status;
    });
  }
  std::map<int, int> statuses;
  for (auto& call : calls) ++statuses[call.get()];
  EXPECT_EQ(statuses, (std::map<int, int>{{201, 1}, {409, 15}}));
  registry.get_process().stop(SIGKILL);
  registry.start();
  send_heartbeats();
  EXPECT_EQ(registry.describe_verdict("a"), "in_use: reserved");
}

TEST_F(ReserveTest, LongPollReturnsWhenSliceBreaksAndSwapReplacesIt) {
  const std::string version = parse_json(registry.run_cli({"reserve", "job", "--type", "v4", "--json"}).out)["version"];
  auto long_poll = std::async(
      std::launch::async, [&] { return registry.get_json("/v1/reservations/job?wait_seconds=60&version=" + version); });
  ASSERT_EQ(long_poll.wait_for(300ms), std::future_status::timeout);
  report_missing_chip();
  EXPECT_EQ(long_poll.get()["slices"][0]["fault"], "worker 1 (a1) has 3 of 4 chips");
  EXPECT_EQ(registry.run_cli({"swap", "job"}).status, 1);
  registry.add_hosts({make_host_report("b0", "b", 0), make_host_report("b1", "b", 1)});
  EXPECT_THAT(registry.run_cli({"swap", "job"}).out, StartsWith("job is held: b"));
}

TEST_F(ReserveTest, RunSetsEnvironmentAndReturnsExitStatus) {
  const ProcessResult result = start_job(R"(echo $SLICEWATCH_HOSTS $MASTER_ADDR $NNODES $(cat $SLICEWATCH_HOSTFILE)
    while read -r address env; do env $env printenv RANK; done <$SLICEWATCH_WORKERS | xargs; exit 7)",
                                         {"--chips-per-worker", "2"})
                                   .wait();
  EXPECT_EQ(result.status, 7);
  EXPECT_EQ(result.out, "192.0.2.10,192.0.2.11 192.0.2.10 2 192.0.2.10 192.0.2.11\n0 1 2 3\n");
  EXPECT_EQ(start_cli({"run", "--type", "v4", "--", "no-such-command"}).wait().status, 127);
  EXPECT_EQ(start_job("kill -9 $$").wait().status, 137);
  EXPECT_EQ(registry.describe_verdict("a"), "ready");
}

TEST_F(ReserveTest, RunRenewsForwardsSignalsAndSurvivesRegistryRestart) {
  Process job =
      start_job("trap 'exit 5' TERM; trap 'echo usr1' USR1; echo up; while true; do sleep 0.1; done", {"--ttl", "9s"});
  ASSERT_WITHIN_TIMEOUT(job.read_stdout(), "up\n");
  // The first renewal is immediate, so a second change of the expiry time shows that renewals are periodic.
  const auto get_reservation_field = [&](const char* key) {
    return registry.get_json("/v1/reservations")["reservations"][0][key].dump();
  };
  for (int renewal = 0; renewal < 2; ++renewal) {
    const std::string previous_expiry = get_reservation_field("expires");
    ASSERT_WITHIN_TIMEOUT(get_reservation_field("expires"), Not(previous_expiry));
  }
  EXPECT_EQ(get_reservation_field("fence"), "1") << "the reservation expired and was reclaimed";
  EXPECT_EQ(registry.describe_verdict("a"), "in_use: reserved");
  registry.get_process().stop(SIGKILL);
  ASSERT_WITHIN_TIMEOUT(job.read_stderr(), HasSubstr("the command keeps running"));
  registry.start();
  send_heartbeats();
  ASSERT_WITHIN_TIMEOUT(job.read_stderr(), HasSubstr("reachable again"));
  report_missing_chip();
  ASSERT_WITHIN_TIMEOUT(job.read_stderr(), HasSubstr("a is broken: worker 1 (a1) has 3 of 4 chips"));
  job.send_signal(SIGUSR1);
  ASSERT_WITHIN_TIMEOUT(job.read_stdout(), "up\nusr1\n");
  EXPECT_EQ(job.stop(SIGTERM).status, 5);
  EXPECT_THAT(registry.get_json("/v1/reservations")["reservations"], IsEmpty());
}

TEST_F(ReserveTest, StopIfBrokenKillsAllDescendants) {
  Process job = start_job("(trap '' TERM; exec sleep 600) & echo $!; wait", {"--stop-if-broken", "300ms"});
  ASSERT_WITHIN_TIMEOUT(job.read_stdout(), HasSubstr("\n"));
  report_missing_chip();
  const ProcessResult result = job.wait();
  EXPECT_EQ(result.status, 128 + SIGTERM);
  ASSERT_WITHIN_TIMEOUT(read_trimmed_file(Path("/proc") / trim(result.out) / "cmdline"), "");
}

TEST_F(ReserveTest, RunWaitsForDescendantsToExit) {
  Process job = start_job("(trap 'sleep 1; echo saved; exit' TERM; echo up; while true; do sleep 0.1; done) & wait");
  ASSERT_WITHIN_TIMEOUT(job.read_stdout(), "up\n");
  EXPECT_EQ(job.stop(SIGTERM).out, "up\nsaved\n");
}

TEST_F(ReserveTest, RunReportsSwappedSlices) {
  Process job = start_job("echo $SLICEWATCH_RESERVATION; exec sleep 600", {"--stop-if-broken", "1s"});
  ASSERT_WITHIN_TIMEOUT(job.read_stdout(), HasSubstr("\n"));
  registry.add_hosts({make_host_report("b0", "b", 0), make_host_report("b1", "b", 1)});
  registry.run_cli({"swap", std::string(trim(job.read_stdout())), "--slice", "a"});
  EXPECT_THAT(job.wait().err, HasSubstr("was swapped"));
}

TEST_F(ReserveTest, RunStopsCommandWhenReservationIsReleased) {
  Process job = start_job("echo $SLICEWATCH_RESERVATION; exec sleep 600");
  ASSERT_WITHIN_TIMEOUT(job.read_stdout(), HasSubstr("\n"));
  registry.run_cli({"release", std::string(trim(job.read_stdout()))});
  EXPECT_EQ(job.wait().status, 128 + SIGTERM);
}

TEST_F(ReserveTest, RunReclaimsExpiredReservationUnlessHostsAreReassigned) {
  Process job = start_job("echo up; exec sleep 600", {"--ttl", "1s", "--stop-if-broken", "1s"});
  ASSERT_WITHIN_TIMEOUT(job.read_stdout(), "up\n");
  job.send_signal(SIGSTOP);
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "ready");
  job.send_signal(SIGCONT);
  ASSERT_WITHIN_TIMEOUT(job.read_stderr(), HasSubstr("holds the same hosts again"));
  EXPECT_THAT(job.read_stderr(), Not(HasSubstr("stopping")));

  job.send_signal(SIGSTOP);
  ASSERT_WITHIN_TIMEOUT(registry.run_cli({"reserve", "other-job", "--type", "v4"}).status, 0);
  const ProcessResult result = job.stop(SIGCONT);
  EXPECT_EQ(result.status, 128 + SIGTERM);
  EXPECT_THAT(result.err, HasSubstr("other-job now has its host"));
}

TEST_F(ReserveTest, RunStopsCommandWhenReservationExpiresAfterTokenRevocation) {
  const std::string token =
      parse_json(registry.run_cli({"join-token", "--role", "user", "--name", "ann", "--json"}).out)["token"];
  Process job(
      make_command("slicewatch", {"run", "--type", "v4", "--ttl", "1s", "--", "sh", "-c", "echo up; exec sleep 600"}),
      {{"SLICEWATCH_REGISTRY", registry.get_url()}, {"SLICEWATCH_TOKEN", token}});
  ASSERT_WITHIN_TIMEOUT(job.read_stdout(), "up\n");
  registry.run_cli({"revoke", "ann"});
  EXPECT_EQ(job.wait().status, 128 + SIGTERM);
}

TEST_F(ReserveTest, KillingRunTerminatesAllDescendants) {
  Process job =
      start_job("(trap '' TERM; sleep 600 & echo $!); trap 'echo saved; exit' TERM; echo up; sleep 600 & wait",
                {"--stop-if-broken", "5s"});
  ASSERT_WITHIN_TIMEOUT(job.read_stdout(), HasSubstr("up\n"));
  const Path orphan = Path("/proc") / split(job.read_stdout(), '\n').front();
  job.stop(SIGKILL);
  ASSERT_WITHIN_TIMEOUT(job.read_stdout(), HasSubstr("saved"));
  ASSERT_WITHIN_TIMEOUT(read_trimmed_file(orphan / "cmdline"), "");
}

TEST_F(ReserveTest, RetriedPostIsIdempotent) {
  const TestServer lossy_proxy([&](const HttpRequest& request, const ResponseWriter& writer) {
    const std::string target = fmt::format("{}/{}", registry.get_url(), fmt::join(request.path, "/"));
    Fields headers;
    for (const char* name : {"Authorization", "Idempotency-Key"})
      headers.emplace_back(name, find_field_value(request.headers, name));
    const ClientResponse response = HttpClient().send({request.method, target, headers, request.body, 20s});
    writer.send(request.method == "POST" ? HttpResponse{502} : HttpResponse{response.status, response.body});
  });
  const Variables proxy_environment{{"SLICEWATCH_REGISTRY", lossy_proxy.get_url() + ',' + registry.get_url()},
                                    {"SLICEWATCH_TOKEN", registry.read_token("admin")}};
  const std::size_t token_count = parse_json(registry.send_request("GET", "/v1/tokens").body)["tokens"].size();
  const std::string token = parse_json(run_cli({"join-token", "--json"}, proxy_environment).out)["token"];
  EXPECT_EQ(parse_json(registry.send_request("GET", "/v1/tokens").body)["tokens"].size(), token_count + 1);
  EXPECT_EQ(http_get(registry.get_url() + "/v1/whoami", {{"Authorization", "Bearer " + token}}).status, 200);

  registry.run_cli({"reserve", "job", "--type", "v4"});
  registry.add_hosts({make_host_report("b0", "b", 0), make_host_report("b1", "b", 1)});
  EXPECT_THAT(run_cli({"swap", "job", "--slice", "a"}, proxy_environment).out, StartsWith("job is held: b"));
  EXPECT_EQ(registry.get_json("/v1/reservations/job")["fence"], 2);
}

TEST_F(ReserveTest, WaitPrintsProgressAndLeavesQueueOnTimeoutOrSignal) {
  registry.run_cli({"reserve", "first", "--type", "v4"});
  EXPECT_EQ(start_job("echo ran", {"--timeout", "200ms"}).wait().status, 1);
  Process interrupted = start_job("echo ran", {"--wait"});
  ASSERT_WITHIN_TIMEOUT(interrupted.read_stderr(), HasSubstr("waiting: need 1 v4-16; 0 ready, 1 held by first"));
  EXPECT_EQ(interrupted.stop(SIGTERM).status, 128 + SIGTERM);
  EXPECT_EQ(registry.get_json("/v1/reservations")["reservations"].size(), 1);

  Process waiting_job = start_job("echo ran", {"--wait"});
  ASSERT_WITHIN_TIMEOUT(waiting_job.read_stderr(), HasSubstr("waiting"));
  registry.run_cli({"release", "first"});
  EXPECT_EQ(waiting_job.wait().out, "ran\n");
}

TEST_F(ReserveTest, CordonsAreDurableAndShowReason) {
  EXPECT_EQ(registry.run_cli({"cordon", "a1", "nothing"}).status, 1);
  EXPECT_EQ(start_cli({"cordon", "a"}).wait().status, 3);
  EXPECT_EQ(registry.describe_verdict("a"), "ready");
  EXPECT_EQ(registry.run_cli({"cordon", "a", "a1", "--reason", "fan\x1b[2J"}).out,
            "Cordoned the host a1.\nCordoned the slice a.\n");
  registry.get_process().stop(SIGKILL);
  registry.start();
  send_heartbeats();
  EXPECT_EQ(registry.describe_verdict("a"), "draining: cordoned, cordoned 1");
  EXPECT_THAT(registry.run_cli({"cordons"}).out + registry.run_cli({"host", "a1"}).out,
              AllOf(HasSubstr("fan"), Not(HasSubstr("\x1b"))));
  registry.run_cli({"forget", "a1"});
  EXPECT_EQ(registry.run_cli({"uncordon", "a1", "a"}).status, 0);
  EXPECT_EQ(registry.run_cli({"cordons"}).out, "Nothing is cordoned.\n");
}

TEST_F(ReserveTest, CreatesListsAndCancelsCapacityRequest) {
  const ProcessResult partial = registry.run_cli({"request", "etl", "--bundle", "cpus=3,memory=512MiB:3"});
  EXPECT_EQ(partial.status, 1);
  EXPECT_THAT(partial.out, AllOf(StartsWith("etl has 2 of 3 bundles"), HasSubstr("cpus=3,memory=0.5GiB")));
  EXPECT_THAT(registry.run_cli({"requests"}).out, HasSubstr("2 of 3"));
  EXPECT_THAT(registry.run_cli({"demand"}).out,
              AllOf(HasSubstr("!slicewatch/subcluster"), HasSubstr("cpus=4,memory=1GiB,tpus=4")));
  EXPECT_EQ(registry.run_cli({"request", "etl", "--remaining"}).status, 2);
  EXPECT_EQ(registry.run_cli({"request", "etl", "--cancel"}).out, "Cancelled etl.\n");
}

TEST_F(ReserveTest, RejectsShellUnsafeHostAddress) {
  for (const char* address : {"-oProxyCommand=x", "a b", "a,b", "$(x)"}) {
    Report host = make_host_report("b0", "b", 0);
    host.address = address;
    EXPECT_EQ(registry.put_report(host).status, 400) << address;
  }
}

}  // namespace
}  // namespace slicewatch
