#include "tests/robustness/simulated_registry.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"

namespace slicewatch {
namespace {

// Simulates two registries, three slices and three clients under faults for about 17 s. Deterministic for a given seed.
class Schedule {
 public:
  Schedule(int seed, InjectedBug bug) : environment_{std::mt19937(static_cast<unsigned>(seed)), bug} {}

  OperationHistory run_steps() {
    static const std::vector kHosts{make_host_report("a0", "a", 0), make_host_report("a1", "a", 1),
                                    make_host_report("b0", "b", 0), make_host_report("b1", "b", 1),
                                    make_host_report("c0", "c", 0), make_host_report("c1", "c", 1)};
    for (int step = 0; step < 50; ++step) {
      environment_.now += Millis(50 + draw_random(600));
      if (draw_random(12) == 0) inject_fault(kHosts.at(draw_random(6)).host_id);
      for (const Report& host : kHosts) {
        if (environment_.now < agent_restart_times_[host.host_id]) continue;
        for (SimulatedRegistry& registry : registries_) registry.receive_heartbeat(host);
      }
      for (SimulatedRegistry& registry : registries_) registry.run_step();
      for (SimulatedRegistry& registry : registries_) registry.observe_hosts();
      environment_.now += 1ms;
      send_operation(clients_.at(draw_random(3)));
    }
    return std::move(environment_.history);
  }

 private:
  struct Client {
    std::string reservation_id;
    Millis ttl{};
    int slice_count = 0;
    bool can_queue = false;
  };
  enum class Fault : std::uint8_t {
    kCrash,
    kFreeze,
    kPartition,
    kPartitionAndLeaseRevocation,
    kLeaseRevocation,
    kEtcdOutage,
    kAgentOutage,
    kResignation,
    kCount
  };

  int draw_random(int count) { return environment_.draw_random(count); }

  void inject_fault(const std::string& host_id) {
    SimulatedRegistry& target = registries_.at(draw_random(2));
    FakeEtcd& etcd = environment_.etcd;
    const Time now = environment_.now;
    const Time end = now + Millis(draw_random(draw_random(3) == 0 ? 8000 : 3000));
    const auto fault = static_cast<Fault>(draw_random(std::to_underlying(Fault::kCount)));
    if (fault == Fault::kCrash) target.restart_process();
    if (fault == Fault::kResignation) target.resign_leadership();
    if (fault == Fault::kFreeze) target.frozen_until = end;
    if (fault == Fault::kPartition || fault == Fault::kPartitionAndLeaseRevocation) target.partitioned_until = end;
    if (fault == Fault::kLeaseRevocation || fault == Fault::kPartitionAndLeaseRevocation)
      etcd.revoke_lease(etcd.get_leader(now).lease_id);
    if (fault == Fault::kEtcdOutage) {
      for (SimulatedRegistry& registry : registries_) registry.partitioned_until = end;
      etcd.start_outage(now, end);
    }
    if (fault == Fault::kAgentOutage && now >= agent_restart_times_[host_id]) {
      agent_restart_times_[host_id] = end + 2s;
      environment_.history.agent_outages.emplace(host_id, TimeSpan{now, end + 2s});
    }
  }

  void send_operation(Client& client) {
    using enum RecordedOperation::Kind;
    constexpr std::array kKinds{kRenew, kRenew, kGet, kRelease, kReserve, kReserve};
    const auto kind = client.reservation_id.empty() ? kReserve : kKinds.at(draw_random(6));
    auto& operations = environment_.history.operations;
    if (kind == kReserve)
      client = {fmt::format("r{}", operations.size()), draw_random(2) == 0 ? 1s : 8s, 1 + draw_random(2),
                draw_random(3) == 0};
    // Both registries get the operation, because a former leader may still respond.
    for (SimulatedRegistry& registry : registries_) {
      operations.push_back({kind, client.reservation_id, client.ttl, {environment_.now}});
      registry.serve_operation(operations.size() - 1, client.slice_count, client.can_queue);
    }
  }

  SimulatedEnvironment environment_;
  std::array<SimulatedRegistry, 2> registries_{SimulatedRegistry(environment_), SimulatedRegistry(environment_)};
  std::array<Client, 3> clients_;
  std::map<std::string, Time> agent_restart_times_;
};

TEST(Simulation, NoScheduleViolatesGuarantees) {
  const int first_seed = read_test_parameter("SEED", 1);
  const int schedule_count = read_test_parameter("SCHEDULES", 3000);
  std::int64_t grant_response_count = 0;
  for (int seed = first_seed; seed < first_seed + schedule_count; ++seed) {
    const OperationHistory history = Schedule(seed, InjectedBug::kNone).run_steps();
    ASSERT_THAT(find_violations(history), IsEmpty())
        << format_operations(history) << "To replay: SEED=" << seed << " scripts/test-robustness simulation 1";
    grant_response_count += std::ranges::count_if(history.operations, &RecordedOperation::has_grant);
  }
  fmt::print("{} schedules from seed {}, with {} responses that reported a grant\n", schedule_count, first_seed,
             grant_response_count);
  EXPECT_GE(grant_response_count, schedule_count - 1);
}

TEST(Simulation, DetectsEachInjectedBug) {
  constexpr int kMaxSeed = 20'000;
  for (const auto& [bug, rule] : {std::pair{InjectedBug::kRespondsBeforeCommit, "lost"},
                                  {InjectedBug::kRespondsBeforeCommit, "held twice"},
                                  {InjectedBug::kCommitsWithoutFencing, "held twice"},
                                  {InjectedBug::kLosesValidityPeriod, "wrongly ready"},
                                  {InjectedBug::kIgnoresHeartbeatAge, "wrongly ready"},
                                  {InjectedBug::kLosesFenceCounter, "fence"},
                                  {InjectedBug::kDropsHeartbeatsWithoutLease, "wrongly dead"}}) {
    const auto violates_rule = testing::Matches(Contains(StartsWith(rule)));
    int seed = 0;
    while (seed < kMaxSeed && !violates_rule(find_violations(Schedule(seed, bug).run_steps()))) ++seed;
    EXPECT_LT(seed, kMaxSeed) << rule << ", bug " << static_cast<int>(bug);
    fmt::print("bug {}: \"{}\" at seed {}\n", static_cast<int>(bug), rule, seed);
  }
}

}  // namespace
}  // namespace slicewatch
