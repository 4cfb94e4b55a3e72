// Sends a simulated fleet's heartbeats to a registry on loopback, and prints "joined" once all reports are stored.
// SIGUSR1 prints and resets the statistics. SIGUSR2 prints the time, and freezes or resumes the last --freeze hosts.

#include <CLI/CLI.hpp>
#include <csignal>

#include "bench/load/load_generator.h"
#include "cli/simulator/simulated_fleet.h"
#include "config/program.h"
#include "os/clock.h"
#include "os/secrets.h"
#include "transport/url.h"

namespace slicewatch {
namespace {

volatile std::sig_atomic_t pending_signal = 0;

// Adds the fields that NVML provides, so that reports have a realistic size.
void add_gpu_info(Chip& chip, std::size_t host_index) {
  if (chip.kind != ChipKind::kGpu) return;
  const std::string uuid = fmt::format("GPU-{:023}{}", host_index, chip.id);
  chip.info = ChipInfo({{"name", "NVIDIA GB200"},
                        {"uuid", uuid},
                        {"node", "/dev/nvidia0"},
                        {"memory_bytes", std::int64_t{186} << 30U},
                        {"nvlinks", 18}});
}

std::vector<Report> make_reports(const SimulatedFleetSpec& fleet, int label_count) {
  std::vector<Report> reports;
  for (const SimulatedSlice& slice : plan_simulated_fleet(fleet)) {
    for (int worker = 0; worker < slice.membership.shape.host_count; ++worker) {
      Report& report = reports.emplace_back(make_simulated_report(slice, worker, true).value_or(Report()));
      for (Chip& chip : report.chips) add_gpu_info(chip, reports.size());
      // The last label is unique per host; each earlier label has half as many distinct values.
      for (int label = 0; label < label_count; ++label)
        report.labels.set(fmt::format("example.com/label-{}", label),
                          fmt::format("v{}", reports.size() >> std::min(label_count - label - 1, 30)));
    }
  }
  return reports;
}

void print_line(const std::string& line) {
  fmt::print("{}\n", line);
  static_cast<void>(std::fflush(stdout));
}

int run_load(int argc, char** argv) {
  LoadGenerator::Options options;
  SimulatedFleetSpec fleet;
  std::string urls;
  std::string token_file;
  int label_count = 0;
  std::size_t freeze_count = 1;
  CLI::App app;
  app.add_option("URLS", urls)->required();
  app.add_option("TOKEN_FILE", token_file)->required();
  app.add_option("TYPE:COUNT", fleet.slices)->required();
  app.add_option("--prefix", fleet.prefix);
  app.add_option("--fault", fleet.faults);
  app.add_option("--connections", options.shared_connection_count);
  app.add_option("--at-once", options.max_concurrent_joins);
  app.add_option("--changes", options.changes_per_second);
  app.add_option("--labels", label_count);
  app.add_option("--freeze", freeze_count);
  parse_command_line(app, argc, argv);
  options.urls = parse_server_urls(urls);
  options.token = read_secret(token_file);
  raise_descriptor_limit();
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  for (const int signal_number : {SIGUSR1, SIGUSR2})
    static_cast<void>(std::signal(signal_number, [](int number) { pending_signal = number; }));

  LoadGenerator generator(options, make_reports(fleet, label_count));
  print_line("joining");
  while (!generator.has_joined()) generator.run_iteration();
  print_line("joined");
  for (bool is_frozen = false;; generator.run_iteration()) {
    const int signal = pending_signal;
    if (signal != 0) pending_signal = 0;
    if (signal == SIGUSR1) {
      const LoadGenerator::Statistics statistics = generator.take_statistics();
      print_line(fmt::format("{} {} {} {}", statistics.heartbeat_count, statistics.max_heartbeat_latency.count(),
                             statistics.report_count, statistics.failure_count));
    } else if (signal == SIGUSR2) {
      is_frozen = !is_frozen;
      print_line(std::to_string(get_wall_time().time_since_epoch().count()));
      generator.freeze_hosts(is_frozen ? freeze_count : 0);
    }
  }
}

}  // namespace
}  // namespace slicewatch

int main(int argc, char** argv) {
  slicewatch::run_program("load", slicewatch::kExitFailure, [&] { return slicewatch::run_load(argc, argv); });
}
