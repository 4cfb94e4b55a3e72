#include <csignal>
#include <ranges>

#include "os/clock.h"
#include "protocol/json_builder.h"
#include "tests/robustness/cluster.h"
#include "tests/robustness/recording_clients.h"
#include "tests/support/checks.h"

namespace slicewatch {
namespace {

enum class Fault : std::uint8_t {
  kStopLeader,
  kStopRegistry,
  kStopEtcdMember,
  kStopAgent,
  kPartitionLeaderFromEtcd,
  kPartitionEtcdMember,
  kPartitionLeaderFromAll,
  kPartitionHost,
  kPacketLoss,
  kRevokeLease
};
using enum Fault;

// kStopLeader and kStopAgent occur twice per cycle, and the other faults once.
constexpr std::array kFaultCycle{kStopLeader,
                                 kStopLeader,
                                 kStopRegistry,
                                 kStopEtcdMember,
                                 kStopAgent,
                                 kStopAgent,
                                 kPartitionLeaderFromEtcd,
                                 kPartitionEtcdMember,
                                 kPartitionLeaderFromAll,
                                 kPartitionHost,
                                 kPacketLoss,
                                 kRevokeLease};

class FaultRun : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NO_FATAL_FAILURE(wait_for_recovery()); }

  int draw_random(int count) { return static_cast<int>(random_engine() % static_cast<unsigned>(count)); }

  // Waits until every slice is intact and a write succeeds.
  void wait_for_recovery() {
    const auto get_intact_count = [this] {
      const ClientResponse response = registry.send_request("GET", "/v1/counts");
      if (response.status != 200) return -1;
      const Json body{{"ttl_seconds", 100 + draw_random(9999)}, {"bundles", Json::array()}};
      const int write_status = registry.send_request("PUT", "/v1/requests/probe", {}, body.dump()).status;
      return write_status / 100 == 2 ? parse_json(response.body)["intact"].get<int>() : -1;
    };
    ASSERT_WITHIN_TIMEOUT(get_intact_count(), Cluster::kSliceCount) << format_logs();
  }

  Machine& get_leader() {
    return cluster.registries.at(registry.get_url() == cluster.get_credentials().urls[0] ? 0 : 1);
  }

  void crash_or_freeze(Machine& machine, const std::string& kind) {
    const bool is_crash = draw_random(2) == 0;
    is_crash ? machine.kill_program() : machine.send_signal(SIGSTOP);
    recovery_actions.emplace_back(
        [&machine, is_crash] { is_crash ? machine.start_program() : machine.send_signal(SIGCONT); });
    record_fault(kind + (is_crash ? " killed" : " frozen"), machine.get_name());
  }

  void partition_machine(Machine& machine, const std::vector<Machine*>& others, const std::string& kind) {
    for (const Machine* other : others) {
      if (other == &machine) continue;
      drop_rules[&machine].push_back("ip saddr " + other->get_address());
      drop_rules[other].push_back("ip saddr " + machine.get_address());
    }
    record_fault(kind, machine.get_name());
  }

  static std::vector<Machine*> collect_machines(std::initializer_list<std::deque<Machine>*> groups) {
    std::vector<Machine*> machines;
    for (auto* group : groups) {
      for (Machine& machine : *group) machines.push_back(&machine);
    }
    return machines;
  }

  void inject_packet_loss() {
    for (const Machine* machine : collect_machines({&cluster.etcd_members, &cluster.registries, &cluster.hosts})) {
      if (!std::ranges::contains(drop_rules[machine], kPacketLossRule))
        drop_rules[machine].emplace_back(kPacketLossRule);
    }
    record_fault("5% loss", "all machines");
  }

  void inject_fault(Fault fault) {
    Machine& host = cluster.hosts.at(draw_random(2 * Cluster::kSliceCount));
    Machine& etcd = cluster.etcd_members.at(draw_random(3));
    if (fault == kStopLeader) crash_or_freeze(get_leader(), "leader");
    if (fault == kStopRegistry) crash_or_freeze(cluster.registries.at(draw_random(2)), "a registry");
    if (fault == kStopEtcdMember) crash_or_freeze(etcd, "etcd member");
    if (fault == kStopAgent) {
      crash_or_freeze(host, "agent");
      open_spans.push_back(
          &fault_history.agent_outages.emplace(host.get_name(), TimeSpan{get_monotonic_time()})->second);
    }
    if (fault == kPartitionLeaderFromEtcd)
      partition_machine(get_leader(), collect_machines({&cluster.etcd_members}), "leader partitioned from etcd");
    if (fault == kPartitionEtcdMember)
      partition_machine(etcd, collect_machines({&cluster.etcd_members}), "etcd member partitioned from its peers");
    if (fault == kPartitionLeaderFromAll)
      partition_machine(get_leader(), collect_machines({&cluster.etcd_members, &cluster.hosts}),
                        "leader partitioned from etcd and hosts");
    if (fault == kPartitionHost) {
      partition_machine(host, collect_machines({&cluster.registries}), "host partitioned");
      open_spans.push_back(
          &fault_history.host_partitions.emplace(host.get_name(), TimeSpan{get_monotonic_time()})->second);
    }
    if (fault == kPacketLoss) inject_packet_loss();
    if (fault == kRevokeLease) {
      const ProcessResult result = cluster.run_etcdctl({"get", "/slicewatch/control/leader", "--write-out", "json"});
      if (Json document = Json::parse(result.out, nullptr, false); document.is_object() && document.contains("kvs"))
        cluster.run_etcdctl({"lease", "revoke", fmt::format("{:x}", document["kvs"][0]["lease"].get<std::int64_t>())});
      record_fault("lease revoked", get_leader().get_name());
    }
  }

  // Returns the faults of kFaultCycle in random order, and reshuffles after each cycle.
  Fault draw_fault() {
    if (remaining_faults.empty()) {
      for (const auto& [index, fault] : std::views::enumerate(kFaultCycle))
        remaining_faults.insert(remaining_faults.begin() + draw_random(static_cast<int>(index) + 1), fault);
    }
    const Fault fault = remaining_faults.back();
    remaining_faults.pop_back();
    return fault;
  }

  void wait_and_recover(Millis duration) {
    const Time start_time = get_monotonic_time();
    for (const auto& [machine, matches] : drop_rules) machine->drop_packets(matches);
    std::this_thread::sleep_for(duration);
    for (TimeSpan* span : std::exchange(open_spans, {})) span->end = get_monotonic_time();
    for (const auto& recover : std::exchange(recovery_actions, {})) recover();
    for (const auto& [machine, matches] : drop_rules) machine->drop_packets({});
    if (!std::exchange(drop_rules, {}).empty())
      fault_history.packet_loss_spans.push_back({start_time, get_monotonic_time()});
    const Time repair_time = get_monotonic_time();
    wait_for_recovery();
    recovery_times.push_back(get_monotonic_time() - repair_time);
  }

  void record_fault(const std::string& kind, const std::string& target) {
    ++fault_counts[kind];
    ++fault_count;
    fault_log += fmt::format("{} {}: {}\n", get_monotonic_time().time_since_epoch().count(), kind, target);
  }

  OperationHistory collect_history(RecordingClients& clients) const {
    OperationHistory history = clients.stop_clients();
    history.agent_outages = fault_history.agent_outages;
    history.host_partitions = fault_history.host_partitions;
    history.packet_loss_spans = fault_history.packet_loss_spans;
    history.timing_tolerance = 300ms;
    return history;
  }

  std::string format_logs() const {
    return fault_log + cluster.registries[0].get_log() + "----\n" + cluster.registries[1].get_log();
  }

  static constexpr const char* kPacketLossRule = "numgen random mod 100 < 5";
  int seed = read_test_parameter("SEED", 1);
  std::mt19937 random_engine{static_cast<unsigned>(seed)};
  Cluster cluster;
  RegistryClient registry{cluster.get_credentials(), 1s};
  OperationHistory fault_history;
  std::vector<Fault> remaining_faults;
  std::vector<TimeSpan*> open_spans;
  std::vector<std::function<void()>> recovery_actions;
  std::map<const Machine*, Arguments> drop_rules;
  std::vector<Millis> recovery_times;
  std::map<std::string, int> fault_counts;
  int fault_count = 0;
  std::string fault_log;
};

TEST_F(FaultRun, RandomFaultsViolateNoGuarantee) {
  RecordingClients clients(cluster.get_credentials(), seed);
  const int max_fault_count = read_test_parameter("FAULTS", 12);
  // The first fault is packet loss alone, which lasts longer than dead_after.
  inject_packet_loss();
  wait_and_recover(Millis(8000 + (100 * max_fault_count)));
  while (fault_count <= max_fault_count && !HasFatalFailure()) {
    for (int count = 1 + draw_random(3); count > 0 && fault_count <= max_fault_count; --count)
      inject_fault(draw_fault());
    wait_and_recover(Millis(draw_random(5) == 0 ? 6500 : 300 + draw_random(3500)));
  }
  const OperationHistory history = collect_history(clients);
  const auto violations = find_violations(history);
  EXPECT_TRUE(violations.empty()) << fmt::format("{}\n", fmt::join(violations, "\n")) << format_logs();

  std::set<std::int64_t> fences;
  for (const RecordedOperation& operation : history.operations) fences.insert(operation.fence);
  std::ranges::sort(recovery_times);
  for (const auto& [kind, count] : fault_counts) fmt::print("{:5} {}\n", count, kind);
  fmt::print("{} operations, {} grants, {} polls of ready slices. Recovery time: median {} ms, maximum {} ms\n",
             history.operations.size(), fences.size() - 1, history.ready_observations.size(),
             recovery_times[recovery_times.size() / 2].count(), recovery_times.back().count());
  EXPECT_GT(fences.size(), 20U);
  EXPECT_GT(history.ready_observations.size(), 20U);
}

TEST_F(FaultRun, LeaderPartitionedFromHostsResigns) {
  RecordingClients clients(cluster.get_credentials(), seed);
  const Machine* isolated = &get_leader();
  partition_machine(get_leader(), collect_machines({&cluster.hosts}), "leader partitioned from hosts");
  // The slices must become intact again while the partition persists.
  recovery_actions.emplace_back([&] {
    wait_for_recovery();
    EXPECT_NE(&get_leader(), isolated);
  });
  wait_and_recover(6s);
  EXPECT_THAT(find_violations(collect_history(clients)), IsEmpty()) << format_logs();
}

TEST_F(FaultRun, MachinesThatRejoinWithNewIdsStayReserved) {
  const std::string request_body = R"({"names":["slice0"],"ttl_seconds":120})";
  ASSERT_EQ(registry.send_request("PUT", "/v1/reservations/pinned", {}, request_body).status, 201);
  RecordingClients clients(cluster.get_credentials(), seed);
  for (const int index : {0, 1}) {
    Machine& host = cluster.hosts.at(index);
    host.kill_program();
    fault_history.agent_outages.emplace(host.get_name(), TimeSpan{get_monotonic_time()});
    cluster.start_agent(index, host.get_name() + "-new");
  }
  wait_and_recover(6s);
  EXPECT_THAT(registry.send_request("POST", "/v1/reservations/pinned/swap").body,
              AllOf(HasSubstr("host0-new"), HasSubstr("host1-new")));
  const OperationHistory history = collect_history(clients);
  EXPECT_THAT(find_violations(history), IsEmpty()) << format_logs();
  for (const RecordedOperation& operation : history.operations)
    ASSERT_THAT(operation.host_ids, Not(Contains("host0-new")));
}

// Also verifies that the checker detects lost reservations.
TEST_F(FaultRun, EtcdRollbackStopsBothRegistriesAndResetReusesNoFence) {
  cluster.save_etcd_snapshot();
  RecordingClients clients(cluster.get_credentials(), seed);
  std::this_thread::sleep_for(1s);
  cluster.restore_etcd_snapshot();
  for (Machine& machine : cluster.registries) {
    ASSERT_WITHIN_TIMEOUT(machine.get_log(), HasSubstr("has lost acknowledged changes"));
    machine.kill_program();
  }
  ASSERT_EQ(cluster.reset_store().status, 0);
  for (Machine& machine : cluster.registries) machine.start_program();
  wait_for_recovery();
  std::this_thread::sleep_for(1s);
  EXPECT_THAT(find_violations(collect_history(clients)),
              AllOf(Contains(StartsWith("lost")), Not(Contains(StartsWith("fence")))));
}

}  // namespace
}  // namespace slicewatch
