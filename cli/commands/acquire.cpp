#include "cli/commands/acquire.h"

#include "os/clock.h"
#include "os/secrets.h"
#include "os/state_dir.h"
#include "protocol/reservation_json.h"

namespace slicewatch {
namespace {

// Returns the granted reservation with its workers, or the reason to keep waiting.
std::expected<ApiResult<ReservationInfo>, std::string> fetch_if_granted(const ReservationSession& session,
                                                                        const ReservationUpdate& update) {
  if (update.kind == ReservationUpdate::Kind::kLost) throw NotFoundError(update.error_message);
  if (update.kind == ReservationUpdate::Kind::kRequestFailed) return std::unexpected(update.error_message);
  if (update.reservation.state == ReservationState::kQueued) return std::unexpected(update.reservation.waiting_for);
  try {
    return session.get_reservation();
  } catch (const std::runtime_error& error) {
    return std::unexpected(error.what());  // retried at the next update
  }
}

}  // namespace

void add_acquire_options(CLI::App& command, AcquireOptions& options, const char* ttl_help) {
  add_filter_options(command, options.filter, "Default: only hosts without a subcluster");
  add_int_option(command, "--slices", options.slice_count, 1, kMaxWorkers,
                 "Number of slices, all of the same shape (default 1)");
  add_repeated_option(command, "--slice", options.slice_names, "NAME", "Reserve this specific slice; repeatable");
  add_int_option(command, "--chips-per-host", options.chips_per_host, 1, kMaxWorkers,
                 "Only slices with this number of chips per host");
  add_int_option(command, "--chips-per-worker", options.chips_per_worker, 1, kMaxWorkers,
                 "Default: all chips of a host");
  add_repeated_option(command, "--worker-selector", options.worker_selectors, "SELECTOR",
                      "Label selector for one worker; repeat it for each worker in rank order");
  add_string_option(command, "--priority", options.priority, "PRIORITY", "low, medium (default) or high");
  add_parsed_option(command, "--ttl", options.ttl, "DURATION", ttl_help, parse_duration);
  command.add_flag("--wait", options.wait, "If too few slices are ready, queue and wait");
  add_parsed_option(command, "--timeout", options.timeout, "DURATION", "Queue and wait, with this timeout",
                    parse_duration);
}

ReservationSpec make_reservation_spec(const AcquireOptions& options, Millis default_ttl) {
  const Millis ttl = options.ttl.value_or(default_ttl);
  if (ttl < std::chrono::seconds(1) || ttl > std::chrono::seconds(kMaxTtlSeconds))
    throw InputError("--ttl must be from 1s to 30d");
  // Decoding a request body applies the same validation and defaults as the registry.
  const Json body{{"type", to_nullable_json(options.filter.type)},
                  {"topology", to_nullable_json(options.filter.topology)},
                  {"subcluster", to_nullable_json(options.filter.subcluster)},
                  {"selector", to_nullable_json(options.filter.selector)},
                  {"slices", to_nullable_json(options.slice_count)},
                  {"chips_per_host", to_nullable_json(options.chips_per_host)},
                  {"chips_per_worker", to_nullable_json(options.chips_per_worker)},
                  {"names", options.slice_names},
                  {"worker_selectors", options.worker_selectors},
                  {"priority", to_nullable_json(options.priority)},
                  {"ttl_seconds", ttl_to_json(ttl)},
                  {"queue", options.queue || options.wait || options.timeout}};
  return reservation_spec_from_json(JsonField(body));
}

std::string make_reservation_id(const std::optional<std::string>& prefix) {
  const std::string name = prefix.value_or(to_label_value(get_environment_variable("USER")));
  return parse_id((name.empty() ? "job" : name) + '-' + generate_secret().substr(kTokenPrefix.size(), 10));
}

std::expected<ApiResult<ReservationInfo>, int> acquire_reservation(ReservationSession& session,
                                                                   const AcquireOptions& options,
                                                                   const SignalQueue& signals) {
  const Time deadline = options.timeout ? get_monotonic_time() + *options.timeout : Time::max();
  ApiResult<ReservationInfo> created = session.create_reservation();
  if (!(options.wait || options.timeout) || created.decode().state != ReservationState::kQueued) return created;
  session.start_renewal(SignalQueue::wake);
  std::string last_reason;
  std::optional<SignalQueue::Signal> signal;
  do {
    while (const auto update = session.pop_update()) {
      const auto granted = fetch_if_granted(session, *update);
      if (granted) return *granted;
      if (std::exchange(last_reason, granted.error()) != granted.error()) print_notice("waiting: " + last_reason);
    }
    signal = signals.wait(deadline);
  } while (!(signal && signal->requests_termination()) && get_monotonic_time() < deadline);
  if (!signal) print_notice(fmt::format("timed out; removing {} from the queue: {}", session.get_id(), last_reason));
  release_or_warn(session);
  if (signal && signal->number == SIGINT) SignalQueue::terminate_with_signal(SIGINT);
  return std::unexpected(signal ? 128 + signal->number : kExitFailure);
}

void release_or_warn(const ReservationSession& session) {
  if (const auto result = session.release_reservation(std::chrono::seconds(5)); !result) {
    print_notice(fmt::format("cannot release {}; it will expire within {}: {}", session.get_id(),
                             format_age(session.get_ttl()), result.error()));
  }
}

}  // namespace slicewatch
