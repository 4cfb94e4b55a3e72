#include <csignal>

#include "tests/support/running_slice.h"

namespace slicewatch {
namespace {

TEST_F(FastRunningSlice, LostChipAndHolderChangeVerdictUntilResolved) {
  std::filesystem::rename(second_host.host.get_path("dev/accel2"), second_host.host.get_path("dev/removed"));
  first_host.host.add_process(70, "python", "/dev/accel0");
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "broken: failed_chip 1, busy 0");
  ASSERT_WITHIN_TIMEOUT(registry.run_cli({"slice", "a"}).out,
                        HasSubstr("worker 1 (t1v-n-0a1b2c3d-w-1) has 1 failed chip: 0000:00:06.0 (no device node)"));
  std::filesystem::rename(second_host.host.get_path("dev/removed"), second_host.host.get_path("dev/accel2"));
  std::filesystem::remove_all(first_host.host.get_path("proc/70"));
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "ready");
}

TEST_F(RunningSlice, StoppedHostBecomesSilentThenDeadThenReady) {
  second_host.agent.get_process().send_signal(SIGSTOP);
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "uncertain: silent_host 1");
  ASSERT_WITHIN_TIMEOUT(Json(first_host.agent.get_status()["slice"]["intact"]), Json(false));
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "broken: dead_host 1");
  second_host.agent.get_process().send_signal(SIGCONT);
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "ready");
}

TEST_F(RunningSlice, AgentRestartKeepsSliceUnbrokenEvenWithoutMetadata) {
  for (const auto mode : {MetadataServer::Mode::kNormal, MetadataServer::Mode::kHang}) {
    second_host.metadata.mode = mode;
    EXPECT_EQ(second_host.agent.get_process().stop(SIGTERM).status, 0);
    second_host.agent.start();
    ASSERT_FOR_DURATION(2s, registry.describe_verdict("a"), Not(StartsWith("broken")));
    ASSERT_WITHIN_TIMEOUT(Json(second_host.agent.get_status()["slice"]["state"]), Json("ready"));
  }
  EXPECT_EQ(registry.get_json("/v1/hosts")["hosts"].size(), 2);
}

TEST_F(RunningSlice, StatusWorksWithoutRegistryAndShowsNoStaleVerdict) {
  ASSERT_WITHIN_TIMEOUT(Json(first_host.agent.get_status()["slice"]["state"]), Json("ready"));
  registry.get_process().stop(SIGKILL);
  EXPECT_EQ(first_host.agent.get_status()["slice"], nullptr);
  ASSERT_WITHIN_TIMEOUT(Json(first_host.agent.get_status()["registry"]["connected"]), Json(false));
  EXPECT_EQ(first_host.agent.get_status()["report"]["slice"]["name"], "a");
  registry.start();
  ASSERT_WITHIN_TIMEOUT(Json(first_host.agent.get_status()["slice"]["state"]), Json("ready"));
}

TEST_F(RunningSlice, ForgottenHostReportsAgain) {
  EXPECT_THAT(registry.run_cli({"forget", "t1v-n-0a1b2c3d-w-1"}).out, HasSubstr("will report again"));
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "ready");
}

TEST_F(RunningSlice, CloneWithSameHostIdIsRejected) {
  TestAgent clone(second_host.host, registry);
  ASSERT_WITHIN_TIMEOUT(clone.get_process().read_stderr(), HasSubstr("belongs to another key"));
  EXPECT_EQ(clone.get_status()["registry"]["connected"], false);
}

TEST_F(FastRunningSlice, HungProbeDelaysNeitherHeartbeatsNorShutdown) {
  std::filesystem::create_directories(second_host.host.get_path("hung/fd"));
  std::filesystem::create_symlink("/dev/accel0", second_host.host.get_path("hung/fd/3"));
  const auto blocking_file = MockHost::make_blocking_file(second_host.host.get_path("hung/comm"));
  std::filesystem::rename(second_host.host.get_path("hung"), second_host.host.get_path("proc/70"));
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "uncertain: unknown_health 1, unknown_use 1");
  EXPECT_EQ(second_host.agent.get_process().stop(SIGTERM).status, 0);
}

TEST_F(RunningSlice, StatusEndpointIsLocalAndReadOnly) {
  EXPECT_EQ(http_get(first_host.agent.get_url() + "/healthz").status, 200);
  EXPECT_EQ(http_get(first_host.agent.get_url() + "/v1/status", {{"Host", "evil.example"}}).status, 403);
  EXPECT_EQ(
      HttpClient().send({.method = "POST", .url = first_host.agent.get_url() + "/v1/status", .timeout = 5s}).status,
      405);
  EXPECT_THAT(first_host.agent.get_status().dump(),
              AllOf(Not(HasSubstr("SECRET")), Not(HasSubstr(registry.read_token("agent")))));
}

TEST(Agent, DoesNotReportBeforeInstanceIdIsKnown) {
  const TestRegistry registry;
  MetadataServer metadata(make_tpu_vm_metadata("a", 0));
  metadata.mode = MetadataServer::Mode::kUnavailable;
  MockHost host;
  const TestAgent agent(host.add_tpus("v4", 4).use_metadata(metadata), registry);
  ASSERT_WITHIN_TIMEOUT(agent.get_status().dump(), HasSubstr("waiting for the metadata server"));
  metadata.mode = MetadataServer::Mode::kNormal;
  ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "broken: missing_worker 1");
  EXPECT_EQ(registry.get_json("/v1/hosts")["hosts"].size(), 1);
}

TEST(Agent, SendsReportOnlyWhenChangedOrRequired) {
  std::mutex mutex;
  std::string calls;  // 'R' for a report, 'h' for a heartbeat
  const TestServer recorder([&](const HttpRequest& request, const ResponseWriter& writer) {
    const std::scoped_lock lock(mutex);
    calls += request.method == "PUT" ? 'R' : 'h';
    const std::map<std::size_t, int> status_by_call_number{{3, 409}, {6, 503}, {7, 503}, {9, 404}};
    if (status_by_call_number.contains(calls.size()))
      throw HttpError(status_by_call_number.at(calls.size()), "injected error");
    writer.send(request.method == "PUT" ? HttpResponse{200, encode_report_response({50ms})} : HttpResponse{204});
  });
  const auto get_calls = [&] {
    const std::scoped_lock lock(mutex);
    return calls;
  };
  const TestRegistry token_source;
  const MockHost host;
  const TestAgent agent(host, token_source, {"--registry", recorder.get_url()});
  ASSERT_WITHIN_TIMEOUT(get_calls(), StartsWith("RhhRhhhhhRhhhhhh"));
}

TEST(Agent, FailsOverToNextRegistryUrl) {
  TestRegistry stopped_registry;
  stopped_registry.get_process().stop(SIGTERM);
  const TestRegistry registry;
  const MockHost host;
  const TestAgent agent(host, registry, {"--registry", stopped_registry.get_url() + "," + registry.get_url()});
  ASSERT_WITHIN_TIMEOUT(registry.get_json("/v1/hosts")["hosts"].size(), 1);
}

}  // namespace
}  // namespace slicewatch
