#include <csignal>
#include <thread>

#include "cli/commands/command_line.h"
#include "cli/simulator/simulation.h"
#include "os/log.h"
#include "os/secrets.h"
#include "transport/event_loop.h"

namespace slicewatch {
namespace {

constexpr std::size_t kHostsPerConnection = 128;
constexpr std::size_t kMaxSimulatorConnections = 16;

struct SimulateOptions {
  SimulatedFleetSpec fleet;
  std::optional<Millis> fault_delay, duration;
  std::string agent_token_file;
  bool keep_hosts = false;
};

void print_simulation_summary(const CommonOptions& common, const std::vector<SimulatedSlice>& slices,
                              std::size_t host_count) {
  Json faults = Json::object();
  for (const SimulatedSlice& slice : slices) {
    if (slice.fault) faults[slice.membership.name] = to_string(*slice.fault);
  }
  common.use_json ? print_json({{"slices", slices.size()}, {"hosts", host_count}, {"faults", faults}})
                  : fmt::print("Simulating {} in {}, {} of them with a fault.\n", format_count(host_count, "host"),
                               format_count(slices.size(), "slice"), faults.size());
  static_cast<void>(std::fflush(stdout));
}

void forget_simulated_slices(const CommonOptions& common, const std::vector<SimulatedSlice>& slices) {
  try {
    ApiClient client = common.make_client();
    for (const SimulatedSlice& slice : slices)
      try_access_resource([&] { client.forget_slice(make_slice_id(slice.membership)); });
  } catch (const std::runtime_error& error) {
    log_warning("cannot remove the simulated hosts from the registry: {}", error.what());
  }
}

void run_simulate(const CommonOptions& common, const SimulateOptions& options) {
  const std::vector<SimulatedSlice> slices = plan_simulated_fleet(options.fleet);
  std::vector<SimulatedHost> hosts;
  for (const SimulatedSlice& slice : slices) {
    for (int worker_id = 0; worker_id < slice.membership.shape.host_count; ++worker_id)
      hosts.push_back({&slice, worker_id});
  }
  EventLoop loop;
  SimulationState state{.are_faults_active = !options.fault_delay};
  if (options.fault_delay) loop.schedule_after(*options.fault_delay, [&] { state.are_faults_active = true; });
  if (options.duration) loop.schedule_after(*options.duration, [&] { loop.stop(); });
  RegistryCredentials credentials = common.resolve_credentials();
  credentials.token = options.agent_token_file.empty()
                          ? find_local_token(credentials.urls, Role::kAgent).value_or(credentials.token)
                          : read_secret(options.agent_token_file);
  loop.stop_on_interrupt_or_terminate();
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));

  // An error during startup is fatal. After startup the hosts retry, as agents do.
  bool has_started = false;
  std::string last_error;
  state.on_error = [&](const std::string& message) {
    loop.post([&, message, is_starting = state.started_host_count < std::ssize(hosts)] {
      if (std::exchange(last_error, message) != message && !is_starting) log_warning("{}", message);
      if (is_starting) loop.stop();
    });
  };
  bool has_warned = false;
  loop.schedule_periodic(Millis(20), [&] {
    if (state.started_host_count == std::ssize(hosts) && last_error.empty() && !std::exchange(has_started, true))
      print_simulation_summary(common, slices, hosts.size());
    if (state.are_heartbeats_late && !std::exchange(has_warned, true))
      log_warning(
          "heartbeats are late, so simulated hosts may become silent: increase the registry's heartbeat_interval");
  });

  const std::size_t thread_count =
      std::clamp<std::size_t>(hosts.size() / kHostsPerConnection, 1, kMaxSimulatorConnections);
  std::vector<std::jthread> threads;
  for (std::size_t index = 0; index < thread_count; ++index) {
    const std::size_t offset = hosts.size() * index / thread_count;
    const auto batch = std::span(hosts).subspan(offset, hosts.size() * (index + 1) / thread_count - offset);
    threads.emplace_back(simulate_hosts, batch, std::cref(credentials), std::ref(state));
  }
  loop.run();
  for (std::jthread& thread : threads) thread.request_stop();
  threads.clear();

  if (!has_started && !last_error.empty()) throw std::runtime_error(last_error);
  if (!options.keep_hosts) forget_simulated_slices(common, slices);
}

}  // namespace

void add_simulate_command(CommandLine& line) {
  auto [command, options] = line.add_command({"simulate", "Run simulated hosts against a registry, for testing",
                                              "simulate v4-32:3 h100-8 --fault dead-host --fault-after 30s"},
                                             run_simulate);
  add_required_argument(command, "TYPE", options.fleet.slices, "Pod types, each with an optional count: v4-32:3 v6e-8");
  add_repeated_option(
      command, "--fault", options.fleet.faults, "FAULT[:COUNT]",
      fmt::format("Inject into the next COUNT slices: {}", fmt::join(get_enum_names(SimulatedFault{}), ", ")))
      ->delimiter(',');
  add_parsed_option(command, "--fault-after", options.fault_delay, "DURATION",
                    "Start healthy, and inject the faults after this delay", parse_duration);
  add_parsed_option(command, "--duration", options.duration, "DURATION", "Stop after this time (default: at Ctrl-C)",
                    parse_duration);
  add_string_option(command, "--prefix", options.fleet.prefix, "PREFIX",
                    "Name the slices PREFIX-1, PREFIX-2 (default sim)");
  add_string_option(command, "--agent-token-file", options.agent_token_file, "FILE",
                    "File with an agent token (default: the local registry's)");
  command.add_flag("--keep", options.keep_hosts, "Do not remove the hosts from the registry at exit");
}

}  // namespace slicewatch
