#pragma once

#include "client/reservation_session.h"
#include "os/job.h"
#include "os/signals.h"

namespace slicewatch {

// The time from SIGTERM to SIGKILL without --stop-if-broken.
inline constexpr std::chrono::seconds kDefaultGracePeriod{30};

struct JobResult {
  int exit_status = 0;
  bool is_reservation_held = true;
  bool received_sigint = false;
};

// Forwards signals and prints reservation changes until `job`, which was started with `fence`, exits. Stops the job if
// the reservation is lost and, if `grace_period` is set, also if a slice breaks or is swapped.
JobResult supervise_job(Job& job, ReservationSession& session, const SignalQueue& signals,
                        std::optional<Millis> grace_period, std::int64_t fence);

}  // namespace slicewatch
