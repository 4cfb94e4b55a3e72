#include <csignal>

#include "client/registry_client.h"
#include "os/clock.h"
#include "protocol/report_json.h"
#include "tests/robustness/operation_history.h"
#include "tests/support/checks.h"
#include "tests/support/raw_socket.h"
#include "tests/support/reports.h"
#include "tests/support/test_etcd.h"

namespace slicewatch {
namespace {

// Uses new names in every round, so that any leak of per-name state accumulates.
class ChurnGenerator {
 public:
  explicit ChurnGenerator(const TestRegistry& registry) : registry_(registry) {}

  void run_round(int round_index) {
    const std::string name = fmt::format("n{}", round_index);
    for (int worker = 0; worker < 2; ++worker) {
      Report host = make_host_report(fmt::format("{}-{}", name, worker), name, worker);
      host.labels = {{"batch", name}, {kSubclusterLabel, round_index % 3 == 0 ? name : "main"}};
      // Otherwise the registry would deliberately retain the subcluster's host shape, for autoscalers.
      if (round_index % 3 == 0) host.labels.set(kSimulatedLabel, "true");
      count_response(
          agent_.send_request("PUT", fmt::format("/v1/hosts/{}?revision=1", host.host_id), "key", encode_report(host)));
    }
    send_as_admin(
        "PUT", "/v1/reservations/" + name,
        fmt::format(R"({{"type":"v4","subcluster":"main","selector":"batch={}","queue":true,"ttl_seconds":2}})", name));
    send_as_admin("PUT", "/v1/requests/" + name, R"({"bundles":[{"cpus":1}],"subcluster":"main","ttl_seconds":1})");
    if (round_index % 2 == 0) send_as_admin("DELETE", "/v1/reservations/" + name);
    send_as_admin("GET", "/v1/counts?selector=batch%3D" + name);
    send_as_admin("PUT", "/v1/slices/" + name + "/cordon", "{}");
    send_as_admin("DELETE", "/v1/slices/" + name + "/cordon");
    if (round_index % 10 != 0) return;
    send_as_admin("POST", "/v1/tokens", fmt::format(R"({{"role":"user","name":"{}"}})", name));
    send_as_admin("DELETE", "/v1/tokens/" + name);
    for (const char* target : {"/metrics", "/v1/slices", "/v1/demand", "/v1/events?newest=true"})
      send_as_admin("GET", target);
    // These clients disconnect without reading the response.
    const std::string request_suffix = fmt::format(
        " HTTP/1.1\r\nAuthorization: Bearer {}\r\nAccept: text/event-stream\r\n\r\n", registry_.read_token("reader"));
    RawSocket(registry_.get_url()).send("GET /v1/events" + request_suffix);
    RawSocket(registry_.get_url())
        .send(fmt::format("GET /v1/slices/x{}?wait_for=ready&wait_seconds=2{}", name, request_suffix));
    RawSocket(registry_.get_url()).send("PUT /v1/ho");
  }

  std::int64_t success_count = 0;
  std::int64_t failure_count = 0;

 private:
  void count_response(const ClientResponse& response) {
    ++(response.status / 100 == 2 ? success_count : failure_count);
  }
  void send_as_admin(const char* method, const std::string& target, std::string_view body = {}) {
    count_response(admin_.send_request(method, target, {}, body));
  }

  const TestRegistry& registry_;
  RegistryClient agent_{{{registry_.get_url()}, registry_.read_token("agent")}, 10s};
  RegistryClient admin_{{{registry_.get_url()}, registry_.read_token("admin")}, 10s};
};

double read_anonymous_mebibytes(pid_t pid) {
  const Variables memory = parse_colon_lines(read_file(fmt::format("/proc/{}/status", pid)));
  return std::stod(std::string(get_value_or_empty(memory, "RssAnon"))) / 1024;
}

TEST(Soak, MemoryUsageDoesNotGrow) {
  const Arguments short_retention_options{"--dead-after", "2s", "--forget-after", "2s", "--history-events", "5000"};
  TestEtcd etcd;
  TestRegistry sqlite_registry(short_retention_options);
  TestRegistry etcd_registry(
      concat_arguments(short_retention_options, {"--etcd", etcd.start().get_url(), "--etcd-lease", "10s"}));
  etcd_registry.wait_until_leader();
  MockHost host;
  host.environment["TPU_ACCELERATOR_TYPE"] = "v6e-8";
  TestAgent agent(host.add_tpus("v6e", 8), sqlite_registry);
  std::array generators{ChurnGenerator(sqlite_registry), ChurnGenerator(etcd_registry)};
  const std::map<std::string, pid_t> pids_by_name{{"registry on SQLite", sqlite_registry.get_process().get_pid()},
                                                  {"registry on etcd", etcd_registry.get_process().get_pid()},
                                                  {"agent", agent.get_process().get_pid()}};

  std::map<std::string, std::array<double, 4>> peaks;  // in each quarter of the run
  const Millis duration = std::chrono::minutes(read_test_parameter("MINUTES", 20));
  const Time start_time = get_monotonic_time();
  for (int round_index = 0; get_monotonic_time() - start_time < duration; ++round_index) {
    const auto quarter = static_cast<std::size_t>(4 * (get_monotonic_time() - start_time) / (duration + 1s));
    // Keeps the fleet below 100 hosts, above which their silence would start a grace period of one minute.
    std::this_thread::sleep_for(50ms);
    for (ChurnGenerator& generator : generators) generator.run_round(round_index);
    if (round_index % 20 != 0) continue;
    host.add_process(1000, fmt::format("job{}", round_index), round_index % 120 < 60 ? "/dev/vfio/0" : "/dev/null");
    agent.get_status();
    for (const auto& [name, pid] : pids_by_name)
      peaks[name].at(quarter) = std::max(peaks[name].at(quarter), read_anonymous_mebibytes(pid));
  }
  for (const auto& [name, peak] : peaks) {
    fmt::print("{}: at most {:.1f} MiB anonymous in the four quarters\n", name, fmt::join(peak, ", "));
    EXPECT_LT(peak[3], (1.1 * peak[1]) + 0.25) << name;
  }
  for (const ChurnGenerator& generator : generators) {
    fmt::print("{} requests succeeded and {} failed\n", generator.success_count, generator.failure_count);
    EXPECT_GT(generator.success_count, 100 * generator.failure_count);
  }
}

}  // namespace
}  // namespace slicewatch
