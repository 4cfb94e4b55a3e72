#include <csignal>
#include <future>
#include <latch>
#include <random>

#include "tests/robustness/operation_history.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"

namespace slicewatch {
namespace {

// Writes increasing numbers to one host's report and one request, until a write fails.
struct SequenceWriter {
  void write_until_failure(const TestRegistry& registry, std::latch& first_writes) {
    bool has_succeeded = write_next_values(registry);
    first_writes.count_down();
    while (has_succeeded) has_succeeded = write_next_values(registry);
  }

  bool write_next_values(const TestRegistry& registry) {
    Report report = make_host_report(name, name, 0);
    report.cpu_count = ++sent_count;
    if (registry.put_report(report, std::to_string(sent_count)).status != 200) return false;
    acknowledged_cpus = sent_count;
    const std::string body = fmt::format(R"({{"bundles":[],"ttl_seconds":{}}})", 1000 + sent_count);
    if (registry.send_request("PUT", "/v1/requests/" + name, "user", body).status / 100 != 2) return false;
    acknowledged_ttl = 1000 + sent_count;
    return true;
  }

  std::string name;
  int sent_count = 0;
  int acknowledged_cpus = 0;
  int acknowledged_ttl = 0;
};

TEST(Kills, SqliteKeepsAcknowledgedWrites) {
  TestRegistry registry({"--silent-after", "10m", "--dead-after", "20m", "--history-events", "100"});
  std::array<SequenceWriter, 4> writers{{{"a"}, {"b"}, {"c"}, {"d"}}};
  std::mt19937 random_engine(static_cast<unsigned>(read_test_parameter("SEED", 1)));
  const int kill_count = read_test_parameter("KILLS", 200);
  int unacknowledged_count = 0;
  for (int kill_index = 0; kill_index < kill_count; ++kill_index) {
    std::latch first_writes(std::ssize(writers));
    std::vector<std::future<void>> write_tasks;
    write_tasks.reserve(writers.size());
    for (SequenceWriter& writer : writers)
      write_tasks.push_back(std::async(std::launch::async, &SequenceWriter::write_until_failure, &writer,
                                       std::cref(registry), std::ref(first_writes)));
    // Ensures that the kill interrupts active writers, however slow the machine is.
    first_writes.wait();
    std::this_thread::sleep_for(std::chrono::microseconds(5000 + (random_engine() % 30'000)));
    registry.get_process().stop(SIGKILL);
    write_tasks.clear();
    registry.start();
    for (const SequenceWriter& writer : writers) {
      if (writer.acknowledged_ttl == 0) continue;
      const int stored_cpus = registry.get_json("/v1/hosts/" + writer.name)["cpus"];
      ASSERT_GE(stored_cpus, writer.acknowledged_cpus) << "after kill " << kill_index;
      ASSERT_GE(registry.get_json("/v1/requests/" + writer.name)["ttl_seconds"], writer.acknowledged_ttl)
          << "after kill " << kill_index;
      unacknowledged_count += stored_cpus > writer.acknowledged_cpus ? 1 : 0;
    }
  }
  int acknowledged_count = 0;
  for (const SequenceWriter& writer : writers) acknowledged_count += writer.acknowledged_cpus;
  fmt::print("{} kills among about {} writes; {} times, a report was stored but not yet acknowledged\n", kill_count,
             2 * acknowledged_count, unacknowledged_count);
  EXPECT_GT(acknowledged_count, 8 * kill_count / 2 + 4)
      << "too few writes were acknowledged for the kills to have interrupted any";
}

}  // namespace
}  // namespace slicewatch
