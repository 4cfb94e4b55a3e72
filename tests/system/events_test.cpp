#include <sys/resource.h>

#include <csignal>
#include <future>

#include "protocol/report_json.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"

namespace slicewatch {
namespace {

class EventsTest : public testing::Test {
 protected:
  Process start_cli(Arguments arguments) const {
    return {make_command("slicewatch", std::move(arguments)),
            {{"SLICEWATCH_REGISTRY", registry.get_url()}, {"SLICEWATCH_TOKEN", registry.read_token("reader")}}};
  }

  TestRegistry registry{{"--silent-after", "10m", "--dead-after", "20m", "--history-events", "100"}};
};

TEST_F(EventsTest, FollowDeliversEveryEventOnceAcrossCrash) {
  registry.add_hosts({make_host_report("a0", "a", 0)});
  Process follower = start_cli({"events", "--follow", "--json", "--type", "host_added"});
  registry.add_hosts({make_host_report("a1", "a", 1)});
  ASSERT_WITHIN_TIMEOUT(follower.read_stdout(), HasSubstr("a1"));
  follower.send_signal(SIGSTOP);
  registry.get_process().stop(SIGKILL);
  registry.start();
  registry.add_hosts({make_host_report("b0", "b", 0)});
  follower.send_signal(SIGCONT);
  ASSERT_WITHIN_TIMEOUT(follower.read_stdout(), HasSubstr("b0"));
  const std::string lines = follower.read_stdout();
  Json followed_events = Json::array();
  for (const auto line : split(trim(lines), '\n')) followed_events.push_back(parse_json(line));
  EXPECT_EQ(followed_events, registry.get_json("/v1/events?type=host_added")["events"]);
}

TEST_F(EventsTest, SupportsPaginationAndFiltersAndRejectsPrunedCursor) {
  for (int index = 0; index < 100; ++index)
    registry.add_hosts({make_host_report(fmt::format("h{}", index), fmt::format("s{}", index), 0)});
  const Json first_page = registry.get_json("/v1/events?after=0&limit=2");
  EXPECT_EQ(first_page["next"], first_page["events"][1]["sequence"]);
  EXPECT_EQ(first_page["last"], 201);
  EXPECT_EQ(registry.get_json("/v1/events?newest=true&limit=1")["events"][0]["sequence"], 201);
  EXPECT_EQ(registry.get_json("/v1/events?slice=s99")["events"].size(), 2);
  EXPECT_EQ(registry.send_request("GET", "/v1/events?after=1").status, 410);
  EXPECT_THAT(registry.run_cli({"events", "--after", "999"}).err, HasSubstr("another history"));
  EXPECT_THAT(registry.run_cli({"events", "--type", "slice_broke"}).err, HasSubstr("nearest is \"slice_broken\""));
  EXPECT_THAT(registry.run_cli({"events", "--host", "h99"}).out,
              HasSubstr("host_added            h99: it has 4 chips"));
}

TEST_F(EventsTest, RevokingTokenClosesStream) {
  const std::string token =
      parse_json(registry.run_cli({"join-token", "--role", "reader", "--name", "ann", "--json"}).out)["token"];
  Process follower(make_command("slicewatch", {"events", "--follow"}),
                   {{"SLICEWATCH_REGISTRY", registry.get_url()}, {"SLICEWATCH_TOKEN", token}});
  registry.add_hosts({make_host_report("a0", "a", 0)});
  ASSERT_WITHIN_TIMEOUT(follower.read_stdout(), HasSubstr("slice_broken"));
  registry.run_cli({"revoke", "ann"});
  registry.add_hosts({make_host_report("secret", "a", 1)});
  const ProcessResult result = follower.wait();
  EXPECT_EQ(result.status, 3);
  EXPECT_THAT(result.out, Not(HasSubstr("secret")));
}

TEST_F(EventsTest, StreamReportsPrunedEvents) {
  Process follower = start_cli({"events", "--follow", "--type", "registry"});
  ASSERT_WITHIN_TIMEOUT(registry.send_request("GET", "/metrics").body, HasSubstr("slicewatch_event_streams 1"));
  // While commits fail, generate more events than --history-events retains.
  const rlimit zero_limit{0, RLIM_INFINITY};
  rlimit original_limit{};
  ASSERT_EQ(prlimit(registry.get_process().get_pid(), RLIMIT_FSIZE, &zero_limit, &original_limit), 0);
  for (int index = 0; index < 200; ++index)
    registry.put_report(make_host_report(fmt::format("h{}", index), "a", index));
  ASSERT_FOR_DURATION(1500ms, Json(registry.get_json("/v1/events?type=host")["events"]), IsEmpty());
  ASSERT_EQ(prlimit(registry.get_process().get_pid(), RLIMIT_FSIZE, &original_limit, nullptr), 0);
  EXPECT_THAT(follower.wait().err, HasSubstr("have been pruned"));
}

TEST_F(EventsTest, WaitPrintsReasonAndExitsOnStateChange) {
  EXPECT_EQ(registry.run_cli({"wait", "a", "--timeout", "100ms"}).status, 1);
  Process name_waiter = start_cli({"wait", "a"});
  Process count_waiter = start_cli({"wait", "--type", "v4", "--ready"});
  registry.add_hosts({make_host_report("a0", "a", 0)});
  registry.run_cli({"cordon", "a"});
  ASSERT_WITHIN_TIMEOUT(name_waiter.read_stderr(), HasSubstr("waiting: a is broken: worker 1 is missing"));
  registry.add_hosts({make_host_report("a1", "a", 1)});
  EXPECT_THAT(name_waiter.wait().out, StartsWith("a is draining"));
  ASSERT_WITHIN_TIMEOUT(count_waiter.read_stderr(), HasSubstr("0 ready of 1 required, 1 draining"));
  auto long_poll =
      std::async(std::launch::async, [&] { return registry.get_json("/v1/slices/a?wait_for=ready&wait_seconds=60"); });
  ASSERT_EQ(long_poll.wait_for(200ms), std::future_status::timeout);
  registry.run_cli({"uncordon", "a"});
  EXPECT_EQ(count_waiter.wait().status, 0);
  EXPECT_EQ(long_poll.get()["state"], "ready");
  registry.get_process().stop(SIGTERM);
  EXPECT_EQ(registry.run_cli({"wait", "a", "--timeout", "100ms"}).status, 3);
}

TEST_F(EventsTest, WaitOnAgentHostNeedsNoNameOrToken) {
  const TemporaryDirectory config_directory;
  const MockHost host;
  const TestAgent agent(host, registry,
                        {"--config", write_file(config_directory / "agent.toml",
                                                "[slice]\nname = 'a'\nscope = 'p/z'\nhosts = 2\nworker_id = 0")});
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "broken: missing_worker 1");
  Process waiter(make_command("slicewatch", {"wait"}), {{"SLICEWATCH_AGENT_STATE_DIR", agent.get_state_dir()}});
  ASSERT_WITHIN_TIMEOUT(waiter.read_stderr(), HasSubstr("worker 1 is missing"));
  EXPECT_EQ(agent.get_status()["slice"]["state"], "broken");
  registry.add_hosts({make_host_report(
      "a1", "a", 1, shape_from_json(JsonField(registry.get_json("/v1/slices/a")), "expected_hosts"))});
  EXPECT_EQ(waiter.wait().status, 0);
}

}  // namespace
}  // namespace slicewatch
