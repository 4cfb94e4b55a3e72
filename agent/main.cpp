#include <thread>

#include "agent/collect/nvml_child.h"
#include "agent/collect/probe_schedule.h"
#include "agent/feature_file.h"
#include "agent/report/host_id.h"
#include "agent/status_endpoint.h"
#include "config/program.h"
#include "os/log.h"
#include "os/secrets.h"
#include "os/service_manager.h"
#include "os/state_dir.h"
#include "protocol/problem.h"

namespace slicewatch {
namespace {

constexpr Millis kJoinFilePeriod{1000};

// The secret has no other copy, so a corrupt file is replaced.
std::string load_host_secret(const Path& file) {
  try {
    if (const auto text = try_read_file(file)) return parse_secret(*text);
  } catch (const InputError& error) {
    log_warning("replacing {}, so the registry rejects this host until its old entry is dead: {}", file.string(),
                error.what());
    std::filesystem::remove(file);
  }
  return read_or_create_secret(file);
}

// Notifies the watchdog only while both the event loop and the heartbeat loop make progress.
void schedule_watchdog(EventLoop& loop, HeartbeatLoop& heartbeat_loop) {
  if (const auto period = get_watchdog_period()) {
    loop.schedule_periodic(*period, [&heartbeat_loop] {
      if (heartbeat_loop.take_progress_flag()) notify_watchdog();
    });
  }
}

[[noreturn]] void run_agent(const SettingSources& sources) {
  AgentSettings settings = read_agent_settings(sources);
  CredentialLookup configured_credentials = find_credentials_in_settings(settings);
  if (sources.check_only) exit_now(kExitSuccess);
  EventLoop loop;
  loop.stop_on_interrupt_or_terminate();
  HttpServer server(loop, settings.listen);
  StateDir state_dir(settings.state_dir);
  const std::string secret = load_host_secret(state_dir / "host-key");

  const auto metrics = std::make_shared<AgentMetrics>();
  metrics->set_enabled_locally(settings.metrics);
  const auto fact_store = start_probes(settings, std::bind_front(&AgentMetrics::record_probe_run, metrics));
  if (!settings.nfd_file.empty()) start_feature_file_writer(fact_store, settings.nfd_file);
  HeartbeatLoop heartbeat_loop(fact_store, metrics, derive_host_key(secret, fact_store->read_facts(&Facts::machine)));
  const auto update_credentials = [&] {
    heartbeat_loop.set_local_credentials(
        configured_credentials.empty() ? find_credentials_in_join_file(settings.join_file) : configured_credentials);
  };
  update_credentials();
  // The file is polled, so a startup script or `slicewatch join` only has to write it.
  bool is_polling_join_file = false;
  const auto start_join_file_polling = [&] {
    if (configured_credentials.empty() && !std::exchange(is_polling_join_file, true))
      loop.schedule_periodic(kJoinFilePeriod, update_credentials);
  };
  start_join_file_polling();
  StatusEndpoint endpoint(loop, *fact_store, *metrics, heartbeat_loop);
  loop.on_sighup([&] {
    // reload_settings logs the error.
    std::ignore = reload_settings([&] {
      const AgentSettings new_settings = read_agent_settings(sources);
      if (new_settings.listen != settings.listen || new_settings.state_dir != settings.state_dir ||
          new_settings.nfd_file != settings.nfd_file || new_settings.host.host_id != settings.host.host_id ||
          new_settings.host.use_metadata != settings.host.use_metadata) {
        throw InputError("listen, state_dir, nfd_file, host_id and use_metadata change only with a restart");
      }
      configured_credentials = find_credentials_in_settings(new_settings);
      settings = new_settings;
      update_credentials();
      start_join_file_polling();
      metrics->set_enabled_locally(new_settings.metrics);
      fact_store->update_facts([&](Facts& facts) { facts.settings = new_settings.host; });
    });
  });
  server.serve(
      {[&](const HttpRequest& request, const ResponseWriter& writer) { endpoint.handle_request(request, writer); },
       encode_problem, std::bind_front(&AgentMetrics::record_request, metrics)});
  state_dir.publish_url(server.get_url());
  log_info("status at {}/v1/status", server.get_url());
  std::thread(&HeartbeatLoop::run_loop, &heartbeat_loop).detach();
  schedule_watchdog(loop, heartbeat_loop);
  notify_ready();

  loop.run();
  notify_stopping();
  // The registry is not notified, because a stop is usually part of a restart, which must not break the slice.
  log_info("stopped");
  exit_now(kExitSuccess);
}

}  // namespace
}  // namespace slicewatch

int main(int argc, char** argv) {
  using namespace slicewatch;
  run_if_nvml_child(argc, argv);
  run_program("slicewatch-agent", kExitFailure, [&]() -> int { run_agent(parse_agent_flags(argc, argv)); });
}
