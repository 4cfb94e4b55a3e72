#include <ranges>

#include "cli/commands/acquire.h"
#include "cli/launch/launch_plan.h"
#include "cli/launch/supervise.h"
#include "os/clock.h"

namespace slicewatch {
namespace {

// Long enough to survive a network restart, and short enough that a killed `run` soon frees its slices.
constexpr std::chrono::minutes kDefaultRunTtl{2};
// Linux limits one environment variable to 128 KiB.
constexpr std::size_t kMaxVariableBytes = 131'000;
constexpr int kExitCannotExecute = 126;
constexpr int kExitCommandNotFound = 127;

struct RunOptions {
  AcquireOptions acquire;
  std::optional<Millis> grace_period;
  std::vector<std::string> command;
};

// A temporary directory for the files that the command reads. The destructor removes it.
class JobDirectory {
 public:
  JobDirectory() : path_(std::filesystem::temp_directory_path() / "slicewatch-run-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw_errno("create", path_);
  }
  JobDirectory(const JobDirectory&) = delete;
  JobDirectory& operator=(const JobDirectory&) = delete;
  ~JobDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  // Returns the file's path.
  std::string write_file(std::string_view name, std::string_view content) const {
    write_private_file(Path(path_) / name, content, Durability::kUnsynced);
    return Path(path_) / name;
  }

 private:
  std::string path_;
};

JobEnvironment prepare_job_environment(const ReservationInfo& reservation, std::int64_t fence,
                                       const JobDirectory& directory) {
  const LaunchPlan plan = make_launch_plan(reservation);
  JobEnvironment environment = plan.environment;
  environment["SLICEWATCH_RESERVATION"] = reservation.id;
  environment["SLICEWATCH_FENCE"] = std::to_string(fence);
  environment["SLICEWATCH_HOSTFILE"] =
      directory.write_file("hosts", fmt::format("{}\n", fmt::join(plan.addresses, "\n")));
  environment["SLICEWATCH_WORKERS"] = directory.write_file("workers", plan.workers_file);
  std::string& hosts = environment["SLICEWATCH_HOSTS"] = fmt::to_string(fmt::join(plan.addresses, ","));
  if (hosts.size() > kMaxVariableBytes) {
    hosts.clear();
    print_notice(
        "SLICEWATCH_HOSTS is empty, because the list exceeds the size limit of a variable: use SLICEWATCH_HOSTFILE");
  }
  const auto names = reservation.slices | std::views::transform(&ReservationInfo::Slice::name);
  print_notice(fmt::format("{} holds {} ({})", reservation.id,
                           format_truncated_list(std::ranges::to<std::vector>(names)),
                           format_count(plan.addresses.size(), "host")));
  return environment;
}

JobResult execute_job(const RunOptions& options, const ApiResult<ReservationInfo>& granted, ReservationSession& session,
                      const SignalQueue& signals) {
  bool is_prepared = false;
  try {
    const ReservationInfo reservation = granted.decode();
    if (!reservation.fence) throw RegistryError(fmt::format("the granted reservation {} has no fence", reservation.id));
    const JobDirectory directory;
    const JobEnvironment environment = prepare_job_environment(reservation, *reservation.fence, directory);
    is_prepared = true;
    // If this process is killed, the command must exit before the reservation expires.
    Job job(options.command, environment,
            std::min(options.grace_period.value_or(kDefaultGracePeriod), session.get_ttl() / 2));
    return supervise_job(job, session, signals, options.grace_period, *reservation.fence);
  } catch (const std::system_error& error) {
    print_notice(is_prepared ? error.what()
                             : "cannot write the host files in the temporary directory: " + error.code().message());
    return {is_prepared && error.code() == std::errc::no_such_file_or_directory ? kExitCommandNotFound
                                                                                : kExitCannotExecute};
  } catch (const RegistryError& error) {
    print_notice(error.what());
    return {kExitUnavailable};
  }
}

int run_job(const CommonOptions& common, const RunOptions& options) {
  const SignalQueue signals;
  const std::string id = make_reservation_id(options.acquire.name);
  const ReservationSpec spec = make_reservation_spec(options.acquire, kDefaultRunTtl);
  ReservationSession session(common.resolve_credentials(), id, spec);
  std::expected<ApiResult<ReservationInfo>, int> granted;
  try {
    granted = acquire_reservation(session, options.acquire, signals);
  } catch (const RegistryError&) {
    // The reservation exists if only the response was lost.
    std::ignore = session.release_reservation(Millis(0));
    throw;
  }
  if (!granted) return granted.error();
  if (const auto signal = signals.wait(get_monotonic_time()); signal && signal->requests_termination()) {
    release_or_warn(session);
    SignalQueue::terminate_with_signal(signal->number);
    return 128 + signal->number;
  }
  session.start_renewal(SignalQueue::wake);
  const JobResult result = execute_job(options, *granted, session, signals);
  if (result.is_reservation_held) release_or_warn(session);
  if (result.received_sigint && result.exit_status == 128 + SIGINT) SignalQueue::terminate_with_signal(SIGINT);
  return result.exit_status;
}

}  // namespace

void add_run_command(CommandLine& line) {
  auto [command, options] =
      line.add_command({"run", "Reserve slices, run a local command, and release them when it exits",
                        "run --type v5p-32 --wait --stop-if-broken 1m -- ./train.sh"},
                       run_job);
  add_acquire_options(command, options.acquire, "Expire after this time if renewals stop (default 2m)");
  add_string_option(command, "--name", options.acquire.name, "NAME",
                    "Prefix of the reservation id (default: your user name)");
  add_parsed_option(command, "--stop-if-broken", options.grace_period, "GRACE",
                    "If a slice breaks, send SIGTERM, then SIGKILL after this grace period", parse_duration);
  add_required_argument(command, "COMMAND", options.command, "The command and its arguments, after --");
  command.positionals_at_end();
}

}  // namespace slicewatch
