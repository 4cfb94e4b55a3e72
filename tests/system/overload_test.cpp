#include <sys/resource.h>

#include <csignal>
#include <list>
#include <ranges>

#include "os/clock.h"
#include "tests/support/raw_socket.h"
#include "tests/support/reports.h"
#include "tests/support/running_slice.h"
#include "tests/support/test_etcd.h"

namespace slicewatch {
namespace {

std::string format_raw_request(const TestRegistry& registry, std::string_view request_line, std::string_view role,
                               std::string_view extra_headers = "") {
  return fmt::format("{} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\nSlicewatch-Host-Key: a0\r\n{}\r\n",
                     request_line, registry.read_token(role), extra_headers);
}

class ConnectionLimitTest : public testing::Test {
 protected:
  ConnectionLimitTest() { registry.add_hosts({make_host_report("a0", "a", 0)}); }

  // Sends a request on a new connection, which stays open, and reads up to `delimiter`.
  std::string send_on_new_connection(std::string_view request_line, std::string_view role, std::string_view delimiter) {
    return sockets.emplace_back(registry.get_url())
        .send(format_raw_request(registry, request_line, role))
        .read_until(delimiter);
  }
  std::string send_heartbeat() {
    return send_on_new_connection("POST /v1/hosts/a0/heartbeat?revision=1", "agent", "\r\n\r\n");
  }

  TestRegistry registry{{"--max-connections", "16", "--silent-after", "10m", "--dead-after", "20m"}};
  std::list<RawSocket> sockets;
};

TEST_F(ConnectionLimitTest, EvictsUnauthenticatedAndIdleConnections) {
  for (int index = 0; index < 40; ++index) sockets.emplace_back(registry.get_url()).send("GET /v1/sli");
  for (int index = 0; index < 40; ++index)
    ASSERT_THAT(send_on_new_connection("GET /v1/counts", "reader", "}"), HasSubstr("200 OK"));
  EXPECT_THAT(send_heartbeat(), HasSubstr("204"));
  EXPECT_THAT(sockets.front().read_until(), testing::AnyOf(HasSubstr("limit of connections"), "<closed>", "<failed>"));
}

TEST_F(ConnectionLimitTest, ReservesHalfOfConnectionsForAgents) {
  for (int index = 0; index < 8; ++index) {
    sockets.emplace_back(registry.get_url())
        .send(format_raw_request(registry, "GET /v1/events", "reader", "Accept: text/event-stream\r\n"))
        .read_until("id: ");
  }
  EXPECT_THAT(registry.send_request("GET", "/v1/counts").body,
              AllOf(HasSubstr("429"), HasSubstr("limit of 8 busy clients")));
  for (int index = 0; index < 12; ++index) ASSERT_THAT(send_heartbeat(), HasSubstr("204"));
  EXPECT_THAT(sockets.front().read_until(), HasSubstr("<closed>"));
  EXPECT_THAT(registry.put_report(make_host_report("a1", "a", 1)).body, HasSubstr("limit of 16 connections"));
  EXPECT_EQ(http_get(registry.get_url() + "/healthz").status, 200);
}

TEST(Overload, SurvivesDescriptorExhaustion) {
  TestRegistry registry;
  const rlimit descriptor_limit{48, 48};
  ASSERT_EQ(prlimit(registry.get_process().get_pid(), RLIMIT_NOFILE, &descriptor_limit, nullptr), 0);
  std::list<RawSocket> sockets;
  for (int index = 0; index < 200; ++index) sockets.emplace_back(registry.get_url()).send("GET /");
  registry.add_hosts({make_host_report("a0", "a", 0), make_host_report("a1", "a", 1)});
  EXPECT_EQ(registry.describe_verdict("a"), "ready");
}

TEST(Overload, LimitsMemoryOfSlowSenders) {
  const TestRegistry registry;
  const std::string partial_request =
      "PUT /v1/hosts/x HTTP/1.1\r\nHost: x\r\nContent-Length: 1048576\r\n\r\n" + std::string(1'000'000, ' ');
  std::list<RawSocket> slow_senders;
  for (int index = 0; index < 300; ++index) slow_senders.emplace_back(registry.get_url()).send(partial_request);
  registry.add_hosts({make_host_report("a0", "a", 0)});
  // On a slow machine, the oldest requests time out with 408 first.
  std::string responses;
  const auto read_responses = [&] {
    for (RawSocket& sender : slow_senders | std::views::filter(&RawSocket::has_input))
      responses += sender.read_until("}");
    return responses;
  };
  ASSERT_WITHIN_TIMEOUT(read_responses(), HasSubstr("connection buffers exceed the limit"));
}

TEST(Overload, AppliesQuotasPerToken) {
  const TestRegistry registry({"--max-reservations-per-token", "2", "--max-requests-per-token", "1"});
  const auto queue_reservation = [&](const std::string& id, std::string_view role) {
    return registry.send_request("PUT", "/v1/reservations/" + id, role, R"({"type":"v4","queue":true})");
  };
  EXPECT_EQ(queue_reservation("a", "user").status + queue_reservation("b", "user").status, 2 * 202);
  EXPECT_THAT(queue_reservation("c", "user").body, HasSubstr("the token user is at its limit of 2 reservations"));
  EXPECT_EQ(queue_reservation("d", "admin").status, 202);
  registry.send_request("DELETE", "/v1/reservations/a");
  EXPECT_EQ(queue_reservation("c", "user").status, 202);
  for (const char* body : {R"({"remaining":true})", R"({"remaining":true,"ttl_seconds":99})"})
    EXPECT_LT(registry.send_request("PUT", "/v1/requests/a", "user", body).status, 300);
  EXPECT_THAT(registry.send_request("PUT", "/v1/requests/b", "user", R"({"remaining":true})").body,
              HasSubstr("limit of 1 requests"));
}

TEST(Overload, ServesHeartbeatBeforeQueuedQueries) {
  TestRegistry registry;
  for (int index = 0; index < 300; ++index)
    registry.add_hosts({make_host_report(fmt::format("a{}", index), "a", index)});
  // After a restart no host is alive, so a listing shows whether it was computed before or after the heartbeat.
  registry.get_process().stop(SIGTERM);
  registry.start();
  std::list<RawSocket> readers;
  for (int index = 0; index < 200; ++index)
    readers.emplace_back(registry.get_url())
        .send(format_raw_request(registry, "GET /healthz", "reader"))
        .read_until("}");
  RawSocket agent(registry.get_url());
  agent.send(format_raw_request(registry, "GET /healthz", "agent")).read_until("}");

  // While the registry is stopped, all requests accumulate in its sockets, with the heartbeat last.
  registry.get_process().send_signal(SIGSTOP);
  for (RawSocket& reader : readers)
    reader.send(format_raw_request(registry, "GET /v1/hosts?limit=1000", "reader", "Connection: close\r\n"));
  agent.send(format_raw_request(registry, "POST /v1/hosts/a0/heartbeat?revision=1", "agent"));
  registry.get_process().send_signal(SIGCONT);
  EXPECT_THAT(agent.read_until("\r\n\r\n"), HasSubstr("204"));
  int overtaken_count = 0;
  for (RawSocket& reader : readers) {
    const std::string response = reader.read_until();
    ASSERT_THAT(response, testing::AnyOf(StartsWith("HTTP/1.1 200"), StartsWith("HTTP/1.1 429")));
    if (response.starts_with("HTTP/1.1 429") || response.contains(R"("state":"alive")")) ++overtaken_count;
  }
  EXPECT_GT(overtaken_count, 100);
}

TEST(Overload, HeartbeatDelayedByStallDoesNotMarkHostAlive) {
  TestRegistry registry({"--dead-after", "20m"});
  registry.add_hosts({make_host_report("a0", "a", 0, {"v6e-8", "2x4", 1, 8, true})});
  RawSocket agent(registry.get_url());
  registry.get_process().send_signal(SIGSTOP);
  agent.send(format_raw_request(registry, "POST /v1/hosts/a0/heartbeat?revision=1", "agent"));
  std::this_thread::sleep_for(2s);
  registry.get_process().send_signal(SIGCONT);
  EXPECT_THAT(agent.read_until("\r\n\r\n"), HasSubstr("204"));
  EXPECT_EQ(registry.describe_verdict("a"), "uncertain: silent_host 0");
}

TEST(Timeouts, CloseStalledAndIdleConnections) {
  TestRegistry registry({}, {{"LD_PRELOAD", FAST_CLOCK}, {"FAST_CLOCK_FACTOR", "40"}});
  // The read timeout lasts 250 ms of real time. Stopping the registry keeps it from expiring before `send` is called.
  registry.get_process().send_signal(SIGSTOP);
  RawSocket idle(registry.get_url());
  idle.send("GET /healthz HTTP/1.1\r\n\r\n");
  RawSocket stalled(registry.get_url());
  stalled.send("GET /v1/sli");
  registry.get_process().send_signal(SIGCONT);
  EXPECT_THAT(idle.read_until("}"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(stalled.read_until(), AllOf(StartsWith("HTTP/1.1 408"), HasSubstr("within 10 s"), HasSubstr("<closed>")));
  EXPECT_EQ(idle.read_until(), "<closed>");
}

TEST(ClockSteps, AffectOnlyDisplayedTimes) {
  const TemporaryDirectory clock_directory;
  const Path offset_link = clock_directory / "offset";
  const Variables environment{{"LD_PRELOAD", STEPPED_CLOCK}, {"STEPPED_CLOCK", offset_link}};
  TestRegistry registry({"--silent-after", "10m", "--dead-after", "20m"}, environment);
  registry.add_hosts({make_host_report("a0", "a", 0), make_host_report("a1", "a", 1)});
  ASSERT_EQ(registry.run_cli({"reserve", "job", "--type", "v4", "--ttl", "10m"}).status, 0);
  const Json events = registry.get_json("/v1/events");
  for (const int offset_days : {400, -400}) {
    std::filesystem::create_symlink(std::to_string(offset_days), clock_directory / "next");
    std::filesystem::rename(clock_directory / "next", offset_link);
    const auto get_offset_days = [&] {
      return std::chrono::round<std::chrono::days>(
                 registry.send_request("GET", "/healthz").get_date().value_or(WallTime()) - get_wall_time())
          .count();
    };
    ASSERT_WITHIN_TIMEOUT(get_offset_days(), offset_days);
    ASSERT_FOR_DURATION(300ms, registry.describe_verdict("a"), "in_use: reserved");
    EXPECT_EQ(registry.get_json("/v1/events"), events);
  }
}

// The kernel's clock is 400 days behind the preloaded one, as after a backward step during each wait.
TEST(ClockSteps, DelayNeitherHeartbeatsNorLeaseRenewals) {
  const TemporaryDirectory clock_directory;
  std::filesystem::create_symlink("400", clock_directory / "offset");
  TestEtcd etcd;
  const TestRegistry registry({"--etcd", etcd.start().get_url(), "--etcd-lease", "3s"},
                              {{"LD_PRELOAD", STEPPED_CLOCK}, {"STEPPED_CLOCK", clock_directory / "offset"}});
  registry.wait_until_leader();
  MockHost host;
  host.environment["LD_PRELOAD"] += ":" STEPPED_CLOCK;
  host.environment.insert({{"STEPPED_CLOCK", clock_directory / "offset"}, {"TPU_ACCELERATOR_TYPE", "v4-8"}});
  const TestAgent agent(host.add_tpus("v4", 4), registry);
  ASSERT_WITHIN_TIMEOUT(registry.get_json("/v1/counts")["ready"], 1);
  // This exceeds both silent_after and the time for which one lease renewal is valid.
  std::this_thread::sleep_for(2500ms);
  ASSERT_WITHIN_TIMEOUT(registry.get_json("/v1/counts")["ready"], 1);
}

}  // namespace
}  // namespace slicewatch
