#pragma once

// Shared by `reserve` and `run`: the flags that describe a reservation, and the wait for its grant.

#include "cli/commands/command_line.h"
#include "client/reservation_session.h"
#include "os/signals.h"

namespace slicewatch {

struct AcquireOptions {
  std::optional<std::string> name, priority;
  FleetFilter filter;
  std::optional<int> slice_count, chips_per_host, chips_per_worker;
  std::vector<std::string> slice_names, worker_selectors;
  std::optional<Millis> ttl, timeout;
  bool wait = false;
  bool queue = false;
};

void add_acquire_options(CLI::App& command, AcquireOptions& options, const char* ttl_help);
ReservationSpec make_reservation_spec(const AcquireOptions& options, Millis default_ttl);
// Returns `prefix`, or else the user name, followed by a random suffix.
std::string make_reservation_id(const std::optional<std::string>& prefix);
// Creates the reservation and, with --wait or --timeout, waits until it is granted. If the timeout or a signal comes
// first, releases the reservation and returns the exit status as the error.
std::expected<ApiResult<ReservationInfo>, int> acquire_reservation(ReservationSession& session,
                                                                   const AcquireOptions& options,
                                                                   const SignalQueue& signals);
// Prints a notice instead of throwing if the release fails.
void release_or_warn(const ReservationSession& session);

}  // namespace slicewatch
