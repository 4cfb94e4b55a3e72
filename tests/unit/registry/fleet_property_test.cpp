// Compares the fleet's incrementally maintained state with a full recomputation, during random operation sequences.

#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/virtual_fleet.h"
#include "tests/unit/registry/property_random.h"

namespace slicewatch {
namespace {

// Usually returns a healthy host at its expected position; otherwise no slice would ever be intact.
Report make_random_report(int host_index) {
  const std::array shapes{kTwoHostV4, kTwoHostV4, kThreeHostRack, kFourHostV6e};
  const int slice_index = pick_index(12) == 0 ? pick_index(3) : std::min(host_index % 7 / 2, 2);
  const SliceShape& shape = shapes.at(pick_index(15) == 0 ? pick_index(4) : slice_index);
  Report report = make_host_report(fmt::format("h{}", host_index), slice_index == 2 ? "rack" : "a",
                                   pick_index(12) == 0 ? pick_index(3) : host_index % 7 % 2, shape);
  report.slice->scope = std::to_string(slice_index);
  report.labels = {{"env", pick_index(5) == 0 ? "test" : "prod"}};
  if (pick_index(5) > 0) report.labels.set(kSubclusterLabel, "train");
  const std::array<std::function<void()>, 8> faults{[&] { report.chips.pop_back(); },
                                                    [&] { report.chips[0].health = Health::kFailed; },
                                                    [&] { report.chips[0].use = ChipUse::kBusy; },
                                                    [&] { report.chips[0].health = Health::kUnknown; },
                                                    [&] { report.slice->worker_id.reset(); },
                                                    [&] { report.maintenance = Maintenance::kImminent; },
                                                    [&] { report.slice.reset(); },
                                                    [&] { report.chips[0].use = ChipUse::kUnknown; }};
  if (pick_index(4) == 0) faults.at(pick_index(faults.size()))();
  return report;
}

// Returns whether the slice is intact and whether it is ready. Shares no code with `evaluate_slice`.
std::pair<bool, bool> compute_intact_and_ready(std::vector<HostView> hosts) {
  std::erase_if(hosts, [](const HostView& host) { return host.state == HostState::kDead; });
  bool is_slice_intact = !hosts.empty() && std::ssize(hosts) == hosts[0].get_membership().shape.host_count;
  bool is_available = true;
  std::set<int> positions;
  for (const HostView& host : hosts) {
    const SliceShape& shape = host.get_membership().shape;
    const int position = host.get_membership().worker_id.value_or(shape.host_count);
    is_slice_intact &= host.state == HostState::kAlive && shape == hosts[0].get_membership().shape &&
                       std::ssize(host.report->chips) == shape.chips_per_host;
    is_slice_intact &= !shape.is_ranked || (position < shape.host_count && positions.insert(position).second);
    is_available &= host.report->maintenance == Maintenance::kNone;
    for (const Chip& chip : host.report->chips) {
      is_slice_intact &= chip.health == Health::kOk;
      is_available &= chip.use == ChipUse::kIdle;
    }
  }
  return {is_slice_intact, is_slice_intact && is_available};
}

class FleetModelChecker {
 public:
  void run_random_step() {
    const int host_index = pick_index(9);
    const std::string host_id = fmt::format("h{}", host_index);
    const int action = pick_index(40);
    if (action < 26) {
      const Report report = make_random_report(host_index);
      fleet_.put_report(report);
      expected_hosts_[host_id] = {std::make_shared<const Report>(report), fleet_.get_time()};
    } else if (action < 30) {
      fleet_.heartbeating_hosts.erase(host_id);
    } else if (action < 32) {
      RC_ASSERT(fleet_->forget_host(host_id) == (expected_hosts_.erase(host_id) == 1));
      fleet_.heartbeating_hosts.erase(host_id);
    } else if (action < 33) {
      restart_registry();
    } else {
      for (int tick_count = pick_index(14); tick_count > 0; --tick_count) run_tick(500ms);
    }
  }

  void check_verdicts(std::map<SliceState, int>& state_counts) {
    run_tick(0ms);
    std::map<std::string, std::vector<HostView>> slices;
    RC_ASSERT(fleet_->list_hosts({}, std::nullopt, "", {}).items.size() == expected_hosts_.size());
    for (const auto& [host_id, host] : expected_hosts_) {
      RC_ASSERT(fleet_.get_host_state(host_id) == to_string(get_expected_state(host)));
      if (host.report->slice)
        slices[make_slice_id(*host.report->slice)].push_back(
            {host.report, get_expected_state(host), 0, host.last_heartbeat_time});
    }
    std::vector<Verdict> expected_verdicts;
    for (const auto& [id, hosts] : slices) {
      const Verdict& expected = expected_verdicts.emplace_back(evaluate_slice(hosts, nullptr, fleet_.get_time()));
      const SharedVerdict actual = fleet_.find_slice(id);
      RC_ASSERT(actual != nullptr);
      RC_ASSERT(get_reason_codes(*actual) == get_reason_codes(expected));
      RC_ASSERT(std::pair(is_intact(actual->state), actual->state == SliceState::kReady) ==
                compute_intact_and_ready(hosts));
      ++state_counts[actual->state];
    }
    check_counts(expected_verdicts);
  }

 private:
  struct ExpectedHost {
    std::shared_ptr<const Report> report;
    Time last_heartbeat_time;
    bool is_in_grace_period = false;
  };

  HostState get_expected_state(const ExpectedHost& host) const {
    const Millis silence_duration = fleet_.get_time() - host.last_heartbeat_time;
    if (silence_duration >= (host.is_in_grace_period ? 60s : 5s)) return HostState::kDead;
    return silence_duration >= 1500ms || host.is_in_grace_period ? HostState::kSilent : HostState::kAlive;
  }

  void run_tick(Millis gap) {
    fleet_.run_tick(gap);
    for (const std::string& host_id : fleet_.heartbeating_hosts)
      expected_hosts_[host_id] = {expected_hosts_[host_id].report, fleet_.get_time()};
  }

  void restart_registry() {
    run_tick(0ms);
    fleet_.restart_registry();
    for (auto& [host_id, host] : expected_hosts_) {
      if (get_expected_state(host) != HostState::kDead) host = {host.report, fleet_.get_time(), true};
    }
  }

  void check_counts(const std::vector<Verdict>& expected_verdicts) {
    const std::vector<Filter> filters{{},
                                      {.type = parse_accelerator_type("v4")},
                                      {.type = parse_accelerator_type("gb200-12")},
                                      {.topology = "2x2x2", .subcluster = "train"},
                                      {.subcluster = ""},
                                      {.selector = Selector::parse("env=prod")},
                                      {.subcluster = "train", .selector = Selector::parse("env in (prod,test)")},
                                      {.type = parse_accelerator_type("v4"), .selector = Selector::parse("env!=test")}};
    for (const Filter& filter : filters) {
      SliceStateCounts expected;
      for (const Verdict& slice : expected_verdicts) expected.add(slice.state, filter.matches(slice) ? 1 : 0);
      RC_ASSERT(fleet_->get_slices().count_slices(filter) == expected);
      RC_ASSERT(std::ssize(fleet_->get_slices().list_slices(filter, std::nullopt, {}).items) == expected.count_all());
    }
  }

  VirtualFleet fleet_;
  std::map<std::string, ExpectedHost> expected_hosts_;
};

TEST(FleetProperty, IncrementalVerdictsAndCountsMatchRecomputation) {
  setenv("RC_PARAMS", "seed=20270102 max_success=60", 0);
  std::map<SliceState, int> state_counts;
  EXPECT_TRUE(rc::check([&] {
    FleetModelChecker checker;
    for (int step = 0; step < 100; ++step) {
      checker.run_random_step();
      if (pick_index(2) == 0) checker.check_verdicts(state_counts);
    }
  }));
  EXPECT_EQ(state_counts.size(), get_enum_names(SliceState{}).size())
      << "the random sequences did not reach every slice state";
}

}  // namespace
}  // namespace slicewatch
