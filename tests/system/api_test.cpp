#include <csignal>

#include "protocol/problem.h"
#include "protocol/report_json.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"

namespace slicewatch {
namespace {

class ApiTest : public testing::Test {
 protected:
  ApiTest() { registry.add_hosts({make_host_report("a0", "a", 0), make_host_report("a1", "a", 1)}); }

  // Returns "STATUS DETAIL" for a GET of `target`.
  std::string get_error(const std::string& target) const {
    const ClientResponse response = registry.send_request("GET", target);
    return fmt::format("{} {}", response.status, decode_problem(response.body).detail);
  }

  TestRegistry registry;
};

TEST_F(ApiTest, VerdictHasDocumentedFields) {
  Report faulty_report = make_host_report("a1", "a", 1);
  faulty_report.chips.pop_back();
  registry.add_hosts({faulty_report});
  Json verdict = registry.get_json("/v1/slices/a");
  EXPECT_EQ(registry.get_json("/v1/slices/" + verdict["id"].get<std::string>()), verdict);
  EXPECT_EQ(registry.get_json("/v1/hosts/a1")["slice"]["id"], verdict["id"]);
  EXPECT_EQ(verdict["since"], verdict["reasons"][0]["since"]);
  verdict["id"] = verdict["since"] = verdict["reasons"][0]["since"] = "";
  EXPECT_EQ(verdict, Json::parse(R"json({
    "id": "", "name": "a", "scope": "p/z", "pod_type": "v4-16", "topology": "2x2x2", "chips_per_host": 4,
    "ranked": true, "expected_hosts": 2, "alive_hosts": 2, "simulated": false, "reason_count": 1,
    "summary": "worker 1 (a1) has 3 of 4 chips", "grid": ".x",
    "state": "broken", "intact": false, "ready": false, "since": "",
    "hosts": [{"host_id": "a0", "hostname": "a0", "address": "192.0.2.1", "worker_id": 0, "state": "alive"},
              {"host_id": "a1", "hostname": "a1", "address": "192.0.2.1", "worker_id": 1, "state": "alive"}],
    "reasons": [{"code": "missing_chips", "worker_id": 1, "host_id": "a1", "since": "",
                 "message": "worker 1 (a1) has 3 of 4 chips"}]})json"));
}

TEST_F(ApiTest, HeartbeatRequiresReportOnlyIfMissingOrOutdated) {
  EXPECT_EQ(registry.send_heartbeat("a0"), 204);
  EXPECT_EQ(registry.send_heartbeat("a0", "2"), 409);
  EXPECT_EQ(registry.send_heartbeat("b0"), 404);
  EXPECT_EQ(registry.send_heartbeat("a0", ""), 400);
  EXPECT_EQ(registry.put_report(make_host_report("a0", "a", 0), "2").body, R"({"interval_ms":500,"metrics":true})");
  EXPECT_EQ(registry.send_heartbeat("a0", "2"), 204);
}

TEST_F(ApiTest, ProblemsHaveTypes) {
  const auto get_problem_type = [](const ClientResponse& response) { return decode_problem(response.body).type; };
  const auto send_heartbeat = [&](const std::string& host_id, const std::string& host_key) {
    return registry.send_request("POST", "/v1/hosts/" + host_id + "/heartbeat?revision=2", "agent", "", host_key);
  };
  EXPECT_EQ(get_problem_type(registry.send_request("GET", "/v1/nothing")), kUnknownRouteProblem);
  EXPECT_EQ(get_problem_type(send_heartbeat("a0", "a0")), kReportRequiredProblem);
  EXPECT_EQ(get_problem_type(send_heartbeat("absent", "absent")), kReportRequiredProblem);
  EXPECT_EQ(
      get_problem_type(registry.send_request("PUT", "/v1/reservations/job", "user", R"({"type":"v4","slices":2})")),
      kNotEnoughSlicesProblem);
  EXPECT_EQ(get_problem_type(registry.send_request("GET", "/v1/hosts/absent")), "about:blank");
  EXPECT_EQ(get_problem_type(send_heartbeat("a0", "other key")), "about:blank");
}

TEST_F(ApiTest, RoutesEnforceRoles) {
  const auto get_statuses = [&](const std::string& method, const std::string& target) {
    std::vector<int> statuses_by_role;
    for (const char* role : {"reader", "user", "agent", "admin"}) {
      statuses_by_role.push_back(
          registry.send_request(method, target, role, encode_report(make_host_report("a0", "a", 0)), "a0").status);
    }
    return statuses_by_role;
  };
  for (const char* target : {"/v1/slices", "/v1/hosts", "/v1/hosts/a0", "/v1/counts"}) {
    EXPECT_THAT(get_statuses("GET", target), ElementsAre(200, 200, 403, 200));
    for (const char* header : {"", "Bearer", "Bearer wrong", "Basic abc"}) {
      EXPECT_EQ(http_get(registry.get_url() + target, {{"Authorization", header}}).status, 401);
    }
  }
  EXPECT_THAT(get_statuses("PUT", "/v1/hosts/a0?revision=1"), ElementsAre(403, 403, 200, 403));
  EXPECT_THAT(get_statuses("POST", "/v1/hosts/a0/heartbeat?revision=1"), ElementsAre(403, 403, 204, 403));
  EXPECT_THAT(get_statuses("DELETE", "/v1/hosts/a0"), ElementsAre(403, 403, 403, 204));
  EXPECT_THAT(get_statuses("DELETE", "/v1/slices/a"), ElementsAre(403, 403, 403, 204));
  EXPECT_EQ(registry.get_json("/v1/hosts")["hosts"].size(), 0);
  EXPECT_EQ(http_get(registry.get_url() + "/readyz").status, 200);
}

TEST_F(ApiTest, AgentAccessRequiresMatchingHostKey) {
  registry.add_hosts({make_host_report("b0", "b", 0)});
  EXPECT_EQ(registry.send_request("GET", "/v1/slices/a", "agent", "", "a1").status, 200);
  EXPECT_EQ(registry.send_request("GET", "/v1/slices/a", "agent", "", "b0").status, 403);
  EXPECT_EQ(registry.send_request("GET", "/v1/slices/absent", "agent", "", "b0").status, 403);
  EXPECT_EQ(registry.send_request("POST", "/v1/hosts/a0/heartbeat?revision=1", "agent", "", "b0").status, 403);
  EXPECT_EQ(registry.send_request("POST", "/v1/hosts/a0/heartbeat?revision=1", "agent").status, 400);
}

TEST_F(ApiTest, StateFilesArePrivateAndTokensAreNotLogged) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(registry.get_state_dir())) {
    EXPECT_EQ(static_cast<int>(entry.status().permissions()) & 077, 0) << entry.path();
  }
  EXPECT_THAT(registry.get_process().read_stderr(), Not(HasSubstr(registry.read_token("admin"))));
}

TEST_F(ApiTest, InvalidReportsDoNotChangeState) {
  const Json original_slices = registry.get_json("/v1/slices");
  for (const std::string& body : {std::string(), std::string("[]"), std::string(200'000, '['),
                                  std::string(2 << 20, ' '), encode_report(make_host_report("other", "b", 0))}) {
    const ClientResponse response = registry.send_request("PUT", "/v1/hosts/a0?revision=2", "agent", body, "a0");
    EXPECT_EQ(response.status, body.size() > kMaxBodyBytes ? 413 : 400);
    EXPECT_NE(decode_problem(response.body).detail, "");
  }
  EXPECT_EQ(registry.get_json("/v1/slices"), original_slices);
  EXPECT_EQ(registry.send_heartbeat("a0"), 204);
}

TEST_F(ApiTest, FiltersApplyToCountsAndLists) {
  for (int worker = 0; worker < 4; ++worker) {
    Report report = make_host_report(fmt::format("b{}", worker), "b", worker, kFourHostV6e);
    report.labels = {{kSubclusterLabel, "train"}, {"rack", worker == 0 ? "r1" : "r2"}};
    registry.add_hosts({report});
  }
  for (const auto& [query, slice_count, host_count] :
       std::vector<std::tuple<std::string, int, int>>{{"", 2, 6},
                                                      {"type=TPU-V6E", 1, 4},
                                                      {"type=v4-16&topology=2X2X2", 1, 2},
                                                      {"type=v4-32", 0, 0},
                                                      {"topology=4x4x1", 1, 4},
                                                      {"subcluster=train", 1, 4},
                                                      {"subcluster=", 1, 2},
                                                      {"selector=rack=r2", 0, 3},
                                                      {"selector=rack+in+(r1,r2)", 1, 4}}) {
    EXPECT_EQ(registry.get_json("/v1/counts?" + query)["ready"], slice_count) << query;
    EXPECT_EQ(registry.get_json("/v1/slices?" + query)["slices"].size(), slice_count) << query;
    EXPECT_EQ(registry.get_json("/v1/hosts?" + query)["hosts"].size(), host_count) << query;
  }
  EXPECT_EQ(registry.get_json("/v1/slices?state=broken")["slices"].size(), 0);
}

TEST_F(ApiTest, InvalidQueriesAreRejected) {
  EXPECT_THAT(get_error("/v1/counts?subclustre=a"), StartsWith("400 \"subclustre\" is not a parameter"));
  EXPECT_THAT(get_error("/v1/counts?type=v4x"), HasSubstr("not a known accelerator type"));
  EXPECT_THAT(get_error("/v1/counts?type=v4&type=v5p"), HasSubstr("type is repeated"));
  EXPECT_THAT(get_error("/v1/counts?type=v4-16&topology=4x4x4"), HasSubstr("that topology is v4-128"));
  EXPECT_THAT(get_error("/v1/slices?limit=0"), StartsWith("400 limit: "));
  EXPECT_THAT(get_error("/v1/hosts?selector=a+in+("), StartsWith("400 selector: "));
  EXPECT_THAT(get_error("/v1/nothing"), StartsWith("404 no such route"));
  EXPECT_EQ(registry.send_request("POST", "/v1/counts").status, 405);
  registry.add_hosts({make_host_report("f0", "future", 0, {"tpu9z-8", std::nullopt, 1, 4, true})});
  EXPECT_EQ(registry.get_json("/v1/counts?type=tpu9z")["ready"], 1);
}

TEST_F(ApiTest, PaginationReturnsEverySliceOnce) {
  for (const char* name : {"b", "c", "d", "e"}) registry.add_hosts({make_host_report(name, name, 0)});
  std::string names;
  for (Json page{{"next", ""}}; !page["next"].is_null();) {
    page = registry.get_json(make_target({"v1", "slices"}, {{"limit", "2"}, {"after", page["next"]}}));
    for (const Json& slice : page["slices"]) names += slice["name"].get<std::string>();
    names += '|';
  }
  EXPECT_EQ(names, "ab|cd|e|");
}

TEST(Api, NameResolvesToRecreatedSingleHostSlice) {
  const TemporaryDirectory config_directory;
  const Path config = write_file(config_directory / "registry.toml",
                                 "heartbeat_interval = '100ms'\nsilent_after = '2s'\ndead_after = '3s'");
  TestRegistry registry({"--config", config});
  const auto add_slice = [&](const std::string& id) {
    Report report = make_host_report(id, "dev", 0, {"v4-8", "2x2x1", 1, 4, true});
    report.slice->scope = id;
    registry.add_hosts({report});
  };
  // A registry stall gives the host a grace period of 60 s. A later report restores `dead_after`, so it is repeated.
  const auto report_and_time_out = [&] {
    add_slice("old");
    std::this_thread::sleep_for(3100ms);
    return registry.describe_verdict("dev");
  };
  ASSERT_WITHIN_TIMEOUT(report_and_time_out(), "broken: dead_host 0");
  // With long timeouts, the new host stays alive on a slow machine.
  registry.get_process().stop(SIGTERM);
  write_file(config, "silent_after = '10m'\ndead_after = '20m'");
  registry.start();
  add_slice("new");
  EXPECT_EQ(registry.get_json("/v1/slices/dev")["scope"], "new");
  EXPECT_EQ(registry.send_request("DELETE", "/v1/slices/dev").status, 409);
}

TEST_F(ApiTest, InheritedCordonIsRemovedByNewId) {
  for (const std::string kind : {"hosts", "slices"}) {
    const auto add_machine = [&](const std::string& id) {
      Report report = make_host_report(id, kind, 0, {"v4-8", "2x2x1", 1, 4, true});
      report.hostname = kind;
      report.slice->scope = id;
      registry.add_hosts({report});
      return fmt::format("/v1/{}/{}/cordon", kind, kind == "slices" ? make_slice_id(*report.slice) : id);
    };
    ASSERT_EQ(registry.send_request("PUT", add_machine("old-" + kind)).status, 204);
    ASSERT_EQ(registry.send_request("DELETE", "/v1/hosts/old-" + kind).status, 204);
    const std::string target = add_machine("new-" + kind);
    EXPECT_THAT(registry.describe_verdict(kind), HasSubstr("draining"));
    EXPECT_EQ(registry.send_request("DELETE", target).status, 204);
    EXPECT_EQ(registry.describe_verdict(kind), "ready");
  }
}

TEST_F(ApiTest, PageOfLargeSlicesEndsAfterHundredItems) {
  for (int index = 0; index < 110; ++index) {
    const std::string name = fmt::format("b{}", index);
    registry.add_hosts({make_host_report(name, name, 0, {"v5p-4800", std::nullopt, 600, 4, true})});
  }
  const Json page = registry.get_json("/v1/slices?brief=true");
  EXPECT_EQ(page["slices"].size(), 100);
  EXPECT_TRUE(page["next"].is_string());
  EXPECT_EQ(page["slices"][1]["reason_count"], 599);
  EXPECT_EQ(page["slices"][1]["reasons"].size(), 1);
}

TEST_F(ApiTest, SameNameInTwoScopesIsAmbiguous) {
  Report other_scope_report = make_host_report("x0", "a", 0);
  other_scope_report.slice->scope = "p/other";
  registry.add_hosts({other_scope_report});
  const ClientResponse response = registry.send_request("GET", "/v1/slices/a");
  EXPECT_EQ(response.status, 409);
  EXPECT_THAT(parse_json(response.body)["ids"].get<Arguments>(),
              AllOf(testing::SizeIs(2), Contains(make_slice_id(*other_scope_report.slice))));
  EXPECT_EQ(registry.send_request("DELETE", "/v1/slices/a").status, 409);
}

}  // namespace
}  // namespace slicewatch
