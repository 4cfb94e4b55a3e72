#include "config/program.h"
#include "os/log.h"
#include "os/service_manager.h"
#include "registry/server/replica.h"
#include "registry/server/store_commands.h"

namespace slicewatch {
namespace {

[[noreturn]] void run_service(const SettingSources& sources, const RegistrySettings& settings) {
  EventLoop loop;
  loop.stop_on_interrupt_or_terminate();
  // Binds the port first, so that a second registry started by mistake exits before it modifies any file.
  HttpServer server(loop, settings.listen);
  StateDir state_dir(settings.state_dir);
  Replica replica(loop, server, state_dir, settings);

  std::string status;
  std::string reload_error;
  const auto publish_status = [&] {
    const std::string new_status = replica.format_status() + (reload_error.empty() ? "" : "; ") + reload_error;
    if (std::exchange(status, new_status) != new_status) notify_status(new_status);
  };
  loop.schedule_periodic(std::chrono::seconds(1), publish_status);
  if (const auto period = get_watchdog_period()) loop.schedule_periodic(*period, notify_watchdog);
  loop.on_sighup([&] {
    const auto read_settings = [&] { return read_registry_settings(sources); };
    reload_error = reload_settings([&] { replica.reload_configuration(read_settings); }).error_or("");
  });
  server.serve(replica.make_http_service());
  log_info("listening on {}{}, with its state in {}; {}", settings.listen.is_loopback() ? "http://" : "https://",
           server.get_address().to_string(), settings.state_dir.string(), replica.format_status());
  publish_status();
  notify_ready();

  loop.run();
  notify_stopping();
  replica.shut_down();
  log_info("stopped");
  // Skips the destructors, which would delay the restart of a registry with a large fleet.
  exit_now(kExitSuccess);
}

int run_registry(const SettingSources& sources) {
  const RegistrySettings settings = read_registry_settings(sources);
  if (sources.check_only) return kExitSuccess;
  if (sources.command.empty()) run_service(sources, settings);
  if (sources.command == "backup") write_backup(settings, parse_path(sources.command_file));
  if (sources.command == "restore")
    restore_backup(settings, parse_path(sources.command_file), sources.has_command_flag);
  if (sources.command == "reset") reset_store(settings);
  return kExitSuccess;
}

}  // namespace
}  // namespace slicewatch

int main(int argc, char** argv) {
  using namespace slicewatch;
  run_program("slicewatch-registry", kExitFailure, [&] { return run_registry(parse_registry_flags(argc, argv)); });
}
