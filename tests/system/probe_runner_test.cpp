#include <sys/eventfd.h>

#include "agent/collect/probe_runner.h"
#include "os/clock.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/temporary_directory.h"

namespace slicewatch {
namespace {

// Shared between a test and its FakeProbe, whose thread outlives the test.
struct FakeProbeControl {
  std::atomic<int> read_count = 0;
  std::atomic<int> delay_request_count = 0;
  std::atomic<bool> is_blocked = false;
  FileDescriptor event_descriptor{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};

  void send_event() const { eventfd_write(event_descriptor.get(), 1); }
};

// Publishes its read count as `cpu_count`, including the reads before a restart. Becomes idle after three reads.
class FakeProbe : public StatefulProbe<SystemFacts, std::monostate, int> {
 public:
  explicit FakeProbe(std::shared_ptr<FakeProbeControl> control) : control_(std::move(control)) {}

  void read(const Input& /*input*/, const Publish& publish) override {
    ++control_->read_count;
    publish({.cpu_count = ++state_});
    control_->is_blocked.wait(true);
  }
  Millis get_next_delay(Millis period) override {
    ++control_->delay_request_count;
    return control_->read_count < 3 ? period : 1h;
  }
  int get_event_descriptor() const override { return control_->event_descriptor.get(); }
  void consume_events() override {
    eventfd_t event_count = 0;
    eventfd_read(get_event_descriptor(), &event_count);
  }

 private:
  std::shared_ptr<FakeProbeControl> control_;
};

// Publishes its input as `last_sequence`.
class EchoProbe : public Probe<KernelLogFacts, int> {
 public:
  void read(const int& input, const Publish& publish) override { publish({.last_sequence = input}); }
};

class ProbeRunnerTest : public testing::Test {
 protected:
  // An empty `state_dir` disables the state file.
  ProbeTask& add_fake_probe(ProbeOptions options, Millis stall_timeout = 1h, ProbeMode mode = ProbeMode::kAgent,
                            const Path& state_dir = {}) {
    fact_store = std::make_shared<FactStore>(Facts{});
    control = std::make_shared<FakeProbeControl>();
    runner = std::make_shared<ProbeRunner>(
        fact_store, state_dir, mode,
        [count = observed_run_count](const std::string& name, auto) { *count += name == "fake" ? 1 : 0; });
    return runner->add_probe(
        runner->add_thread({.name = "fake", .stall_timeout = stall_timeout, .commit_timeout = commit_timeout}),
        std::make_unique<FakeProbe>(control), &Facts::system, std::move(options));
  }

  // Returns -1 before the first assessment.
  int get_reported_read_count() const {
    const SharedAssessment assessment = fact_store->get_assessment();
    return assessment ? assessment->report.cpu_count : -1;
  }
  std::vector<std::string> get_problem_codes() const {
    const SharedAssessment assessment = fact_store->get_assessment();
    return slicewatch::get_problem_codes(assessment ? assessment->report : Report{});
  }

  void unblock_probe() const {
    control->is_blocked = false;
    control->is_blocked.notify_all();
  }

  Millis commit_timeout = 1h;
  std::shared_ptr<FactStore> fact_store;
  std::shared_ptr<FakeProbeControl> control;
  std::shared_ptr<ProbeRunner> runner;
  std::shared_ptr<std::atomic<int>> observed_run_count = std::make_shared<std::atomic<int>>();
};

TEST_F(ProbeRunnerTest, RepeatsAfterEachDelayAndObservesEachRun) {
  add_fake_probe({.period = 20ms});
  const Time start_time = get_monotonic_time();
  runner->start_threads();
  ASSERT_WITHIN_TIMEOUT(get_reported_read_count(), 3);
  EXPECT_GE(get_monotonic_time() - start_time, 40ms);
  ASSERT_FOR_DURATION(100ms, observed_run_count->load(), 3);
}

TEST_F(ProbeRunnerTest, EventTriggersReadBeforePeriodEnds) {
  add_fake_probe({.period = 1h});
  runner->start_threads();
  ASSERT_WITHIN_TIMEOUT(get_reported_read_count(), 1);
  control->send_event();
  ASSERT_WITHIN_TIMEOUT(get_reported_read_count(), 2);
  ASSERT_FOR_DURATION(100ms, control->read_count.load(), 2);
}

TEST_F(ProbeRunnerTest, BlockedProbeIsStalledUntilReadReturns) {
  add_fake_probe({.period = 1h}, 20ms);
  control->is_blocked = true;
  runner->start_threads();
  ASSERT_WITHIN_TIMEOUT(get_problem_codes(), Contains("probe_stalled"));
  unblock_probe();
  ASSERT_WITHIN_TIMEOUT(get_problem_codes(), Not(Contains("probe_stalled")));

  control->is_blocked = true;
  control->send_event();
  ASSERT_WITHIN_TIMEOUT(get_problem_codes(), Contains("probe_stalled"));
}

TEST_F(ProbeRunnerTest, ResultsTakeEffectWhenRunEnds) {
  add_fake_probe({.period = 1h});
  runner->start_threads();
  ASSERT_WITHIN_TIMEOUT(get_reported_read_count(), 1);
  control->is_blocked = true;
  control->send_event();
  ASSERT_WITHIN_TIMEOUT(fact_store->read_facts(&Facts::system).cpu_count, 2);
  EXPECT_EQ(get_reported_read_count(), 1);
  unblock_probe();
  ASSERT_WITHIN_TIMEOUT(get_reported_read_count(), 2);
}

TEST_F(ProbeRunnerTest, BlockedRunDelaysResultsOnlyUntilCommitTimeout) {
  commit_timeout = 20ms;
  add_fake_probe({.period = 1h});
  runner->start_threads();
  ASSERT_WITHIN_TIMEOUT(get_reported_read_count(), 1);
  control->is_blocked = true;
  control->send_event();
  ASSERT_WITHIN_TIMEOUT(get_reported_read_count(), 2);
}

TEST_F(ProbeRunnerTest, CommitTimeoutDoesNotApplyToFirstRun) {
  commit_timeout = 1ms;
  add_fake_probe({.period = 1h});
  control->is_blocked = true;
  runner->start_threads();
  ASSERT_WITHIN_TIMEOUT(fact_store->read_facts(&Facts::system).cpu_count, 1);
  ASSERT_FOR_DURATION(100ms, get_reported_read_count(), -1);
}

TEST_F(ProbeRunnerTest, TriggeredRunRestartsPeriodOfSingleProbe) {
  add_fake_probe({.period = 1h});
  runner->start_threads();
  ASSERT_WITHIN_TIMEOUT(control->delay_request_count.load(), 1);
  control->send_event();
  ASSERT_WITHIN_TIMEOUT(control->delay_request_count.load(), 2);
}

TEST_F(ProbeRunnerTest, ChangedResultEnablesAndTriggersDependentProbe) {
  ProbeTask& trigger = add_fake_probe({.period = 1h});
  runner->add_probe(
      runner->add_thread({"echo"}), std::make_unique<EchoProbe>(), &Facts::kernel_log,
      {.period = 1h, .trigger = &trigger, .enable_if = [](const Facts& facts) { return facts.system.cpu_count == 2; }},
      [](const Facts& facts) { return facts.system.cpu_count; });
  runner->start_threads();
  ASSERT_WITHIN_TIMEOUT(get_reported_read_count(), 1);
  EXPECT_EQ(fact_store->read_facts(&Facts::kernel_log).last_sequence, -1);
  for (const int expected : {2, 3}) {
    control->send_event();
    ASSERT_WITHIN_TIMEOUT(fact_store->read_facts(&Facts::kernel_log).last_sequence, expected);
  }
}

TEST_F(ProbeRunnerTest, AgentSavesStateAndCliLoadsOnlyHistory) {
  using enum ProbeMode;
  const TemporaryDirectory state_dir;
  for (const auto& [mode, is_history, expected] :
       {std::tuple{kAgent, false, 1}, {kAgent, false, 2}, {kOnce, false, 1}, {kOnce, true, 3}, {kOnce, true, 3}}) {
    add_fake_probe({.period = 1h, .state_name = "fake", .is_history = is_history}, 1h, mode, state_dir.get_path());
    runner->start_threads();
    ASSERT_WITHIN_TIMEOUT(get_reported_read_count(), expected);
  }
}

}  // namespace
}  // namespace slicewatch
