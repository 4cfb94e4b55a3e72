#include "client/host_reporter.h"
#include "os/clock.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"
#include "tests/support/test_server.h"

namespace slicewatch {
namespace {

TEST(LargeFleet, IncrementalResponsesAreComplete) {
  const TestRegistry registry(
      {"--listen", "0.0.0.0:0", "--heartbeat-interval", "5m", "--silent-after", "10m", "--dead-after", "20m"});
  const Process simulation(make_command("slicewatch", {"simulate", "v5p-128:170"}),
                           {{"XDG_STATE_HOME", registry.get_state_home()}});
  // With a sanitizer, registering all hosts takes longer than one ASSERT_WITHIN_TIMEOUT.
  for (const int slice_count : {40, 80, 120, 160})
    ASSERT_WITHIN_TIMEOUT(registry.get_json("/v1/counts")["ready"].get<int>(), testing::Ge(slice_count));
  ASSERT_WITHIN_TIMEOUT(simulation.read_stdout() + simulation.read_stderr(), HasSubstr("Simulating"));
  const std::string last_worker_selector = "selector=slicewatch/worker-id%3D15";
  EXPECT_EQ(registry.get_json("/v1/counts?selector=slicewatch/simulated")["ready"], 170);
  EXPECT_EQ(registry.get_json("/v1/hosts?" + last_worker_selector)["hosts"].size(), 170U);
  EXPECT_EQ(registry.get_json("/v1/capacity?" + last_worker_selector)["hosts"], 170);
  EXPECT_EQ(registry.get_json("/v1/targets?port=1").size(), 2720U);
  EXPECT_EQ(registry.get_json("/v1/capacity?selector=slicewatch/simulated")["hosts"], 2720);
  // The TLS close_notify alert must not be sent before the last chunk of the body.
  const ProcessResult curl_result =
      Process({"curl", "--silent", "--insecure", "--header", "Connection: close", "--oauth2-bearer",
               registry.read_token("reader"), registry.get_url() + "/v1/targets?port=1"})
          .wait();
  EXPECT_EQ(parse_json(curl_result.out).size(), 2720U);
  EXPECT_EQ(registry.get_json("/v1/slices?selector=slicewatch/slice-name%3Dsim-99")["slices"].size(), 1U);
}

TEST(LargeFleet, AgentsAdoptScaledInterval) {
  const TestRegistry registry({"--heartbeat-interval", "100ms", "--max-heartbeats-per-second", "1"});
  const MockHost host;
  const TestAgent first_agent(host, registry, {"--host-id", "first"});
  const TestAgent second_agent(host, registry, {"--host-id", "second"});
  const auto get_interval_header = [&] {
    return std::string(
        find_field_value(registry.put_report(make_host_report("probe", "a", 0)).headers, "Slicewatch-Interval-Ms"));
  };
  ASSERT_WITHIN_TIMEOUT(get_interval_header(), "3000");
  const auto get_heartbeat_time = [&] { return registry.get_json("/v1/hosts/first")["last_heard"]; };
  // The response to the next heartbeat carries the new interval.
  const Json initial_time = get_heartbeat_time();
  ASSERT_WITHIN_TIMEOUT(get_heartbeat_time(), Not(initial_time));
  std::set<Json> heartbeat_times;
  const Time start_time = get_monotonic_time();
  for (; get_monotonic_time() - start_time < 2500ms; std::this_thread::sleep_for(100ms))
    heartbeat_times.insert(get_heartbeat_time());
  // Expected: that heartbeat, one after a random delay, and then one every 3 s.
  EXPECT_LE(std::ssize(heartbeat_times), 2 + ((get_monotonic_time() - start_time) / 3s));
}

TEST(LargeFleet, FirstDelayAfterScalingIsJittered) {
  const TestServer server([](const HttpRequest& /*request*/, const ResponseWriter& writer) {
    writer.send({200, encode_report_response({500ms}), {{kIntervalHeader, "2000"}}});
  });
  RegistryClient registry({{server.get_url()}, "token"}, 5s, PersistentHttpClient());
  std::set<Millis::rep> quartiles;
  for (int index = 0; index < 100; ++index) {
    HostReporter reporter("key");
    reporter.set_report(make_host_report("h", "a", 0));
    ASSERT_EQ(reporter.send_heartbeat_or_report(registry).error_or(""), "");
    quartiles.insert((reporter.get_next_delay() - 1ms) / 500ms);
    reporter.set_report(make_host_report("h", "a", 1));
    ASSERT_EQ(reporter.send_heartbeat_or_report(registry).error_or(""), "");
    ASSERT_EQ(reporter.get_next_delay(), 2s);
  }
  EXPECT_THAT(quartiles, ElementsAre(0, 1, 2, 3));
}

}  // namespace
}  // namespace slicewatch
