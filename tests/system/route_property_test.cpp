// Sends concurrent random request sequences to a real registry. `scripts/test --sanitize` and `--threads` run
// them against sanitized registries. The environment variable SEED selects the sequences.

#include <csignal>
#include <future>
#include <random>

#include "os/state_dir.h"
#include "protocol/report_json.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"
#include "tests/system/route_names.h"

namespace slicewatch {
namespace {

// Draws ids from small sets, so that concurrent clients operate on the same resources.
class RandomClient {
 public:
  RandomClient(const TestRegistry& registry, unsigned seed) : registry_(registry), random_(seed) {}

  // Returns the routes that succeeded.
  std::set<std::string> send_requests(int request_count) {
    static const std::vector<std::string> kRoutes = list_route_names();
    std::set<std::string> successful_routes;
    for (int index = 0; index < request_count; ++index) {
      const std::string route = pick_one({"PUT /v1/hosts/{id}", "PUT /v1/reservations/{id}",
                                          kRoutes[random_() % kRoutes.size()], kRoutes[random_() % kRoutes.size()]});
      const ClientResponse response = send_request(route);
      EXPECT_TRUE(response.status >= 200 && response.status < 500) << route << ": " << response.error << response.body;
      if (response.status < 300) successful_routes.insert(route);
    }
    return successful_routes;
  }

 private:
  std::string pick_one(const Arguments& choices) { return choices[random_() % choices.size()]; }
  std::string pick_slice_name() { return pick_one({"a", "b", "c", "d", "e"}); }
  std::string pick_selector() { return pick_one({"", "", "", "odd", "!odd", "slicewatch/simulated", "a in (b"}); }

  Report make_report() {
    const std::string slice = pick_slice_name();
    const bool is_single_host = slice > "c";
    const int worker = is_single_host ? 0 : static_cast<int>(random_() % 2);
    Report report = make_host_report(slice + std::to_string(worker), slice, worker,
                                     is_single_host ? SliceShape{"v4-8", std::nullopt, 1, 4, true} : kTwoHostV4);
    const auto mutation = random_() % 24;
    if (mutation == 0) report.chips.pop_back();
    if (mutation == 1) report.chips[0].use = ChipUse::kBusy;
    if (mutation == 2) report.host_id += "-new";
    if (mutation == 3) report.slice->name = pick_slice_name();
    if (mutation == 4) report.labels.set(kSimulatedLabel, "true");
    if (mutation > 16) report.labels.set("odd", "");
    if (is_single_host) report.slice->scope = report.host_id;
    return report;
  }

  std::string pick_id(std::string_view collection) {
    if (collection == "hosts") return pick_slice_name() + pick_one({"0", "1", "0-new"});
    return collection == "slices" ? pick_slice_name() : pick_one({"x", "y", "z"});
  }

  Json make_body(const std::string& route, const std::string& id) {
    if (route == "PUT /v1/reservations/{id}") {
      Json body{
          {"queue", random_() % 2 == 0}, {"ttl_seconds", random_() % 2 == 0 ? 1 : 3600}, {"selector", pick_selector()}};
      body.update(random_() % 2 == 0 ? Json{{"names", {pick_slice_name()}}} : Json{{"type", "v4"}});
      if (random_() % 4 == 0) body["worker_selectors"] = {pick_selector(), pick_selector()};
      return body;
    }
    if (route == "PUT /v1/requests/{id}")
      return {{"bundles", {{{pick_one({"cpus", "tpus"}), 3}}}}, {"selectors", {pick_selector()}}};
    if (route.ends_with("/swap") && random_() % 2 == 0) return {{"slices", {pick_slice_name()}}};
    return route == "POST /v1/tokens" ? Json{{"role", "user"}, {"name", id}} : Json::object();
  }

  Fields make_query(const std::string& route) {
    if (route == "GET /v1/targets") return {{"port", "1"}};
    if (route.ends_with("/heartbeat")) return {{"revision", "1"}};
    if (!route.starts_with("GET") || random_() % 2 == 0) return {};
    if (route == "GET /v1/slices/{id}") return {{"wait_for", "intact"}, {"wait_seconds", pick_one({"0", "0", "1"})}};
    return {{pick_one({"selector", "selector", "type", "limit"}), pick_one({pick_selector(), "v4", "1"})}};
  }

  ClientResponse send_request(const std::string& route) {
    if (route == "PUT /v1/hosts/{id}") return registry_.put_report(make_report());
    std::string path(get_last_segment(route, ' '));
    const std::string id = pick_id(path.contains("{id}") ? split(path, '/').at(2) : "");
    if (path.contains("{id}")) path.replace(path.find("{id}"), 4, id);
    const std::string role = route.ends_with("/heartbeat") ? "agent" : pick_one({"admin", "admin", "admin", "user"});
    return registry_.send_request(std::string(split(route, ' ').front()), path + make_target({}, make_query(route)),
                                  role, route.starts_with('P') ? make_body(route, id).dump() : "", id);
  }

  const TestRegistry& registry_;
  std::mt19937 random_;
};

// Returns the fence of every held reservation with the long TTL. Fails if a host is held twice, or both held and ready.
std::map<std::string, Json> check_reservations(const TestRegistry& registry) {
  std::map<std::string, Json> fences;
  std::set<std::string> held_hosts;
  for (const char* id : {"x", "y", "z"}) {
    const Json reservation = registry.get_json(fmt::format("/v1/reservations/{}", id));
    if (reservation.is_null() || reservation["wanted"]["ttl_seconds"] == 1 || reservation["fence"].is_null()) continue;
    fences[id] = reservation["fence"];
    for (const Json& worker : reservation["workers"])
      EXPECT_TRUE(held_hosts.insert(worker["host_id"]).second) << worker;
  }
  const Json ready_page = registry.get_json("/v1/slices?state=ready");
  for (const Json& slice : ready_page.at("slices")) {
    for (const Json& host : slice["hosts"]) EXPECT_FALSE(held_hosts.contains(host["host_id"])) << host;
  }
  return fences;
}

TEST(RouteProperty, RandomRequestsCauseNoCrashDoubleGrantOrLostGrant) {
  const std::string seed_text = get_environment_variable("SEED");
  std::mt19937 seed_generator(seed_text.empty() ? 15 : parse_int(seed_text, 0, INT32_MAX));
  TestRegistry registry;
  std::set<std::string> successful_routes;
  std::size_t grant_count = 0;
  // Host shape ids are never drawn, and a few routes succeed only in rare states.
  const std::size_t min_route_count = list_route_names().size() - 4;
  // Coverage depends on thread timing, so extra rounds run until it is sufficient.
  const auto has_coverage = [&] { return grant_count > 0 && successful_routes.size() >= min_route_count; };
  for (int round = 0; round < 12 || (round < 48 && !has_coverage()); ++round) {
    std::vector<std::future<std::set<std::string>>> clients(4);
    for (auto& client : clients)
      client = std::async(std::launch::async, [&, seed = seed_generator()] {
        return RandomClient(registry, static_cast<unsigned>(seed)).send_requests(50);
      });
    for (auto& client : clients) successful_routes.merge(client.get());
    const auto fences = check_reservations(registry);
    grant_count += fences.size();
    if (round % 4 != 3) continue;
    EXPECT_EQ(registry.get_process().stop(SIGKILL).status, 128 + SIGKILL);
    registry.start();
    for (const auto& [id, fence] : fences) EXPECT_EQ(registry.get_json("/v1/reservations/" + id)["fence"], fence);
  }
  EXPECT_GT(grant_count, 0);
  EXPECT_GE(successful_routes.size(), min_route_count);
}

}  // namespace
}  // namespace slicewatch
