#include "cli/launch/supervise.h"

#include "cli/output/terminal.h"
#include "os/clock.h"

namespace slicewatch {
namespace {

constexpr Millis kProcessPollInterval{200};

class ReservationChangePrinter {
 public:
  explicit ReservationChangePrinter(std::int64_t fence) : fence_(fence) {}

  // Prints the differences from the previous update. Returns true if the job's slices are broken or were swapped.
  bool print_changes(const ReservationUpdate& update) {
    using Kind = ReservationUpdate::Kind;
    const ReservationInfo& reservation = update.reservation;
    const bool is_unreachable = update.kind == Kind::kRequestFailed;
    if (std::exchange(is_unreachable_, is_unreachable) != is_unreachable)
      print_notice(is_unreachable ? update.error_message + "; the command keeps running"
                                  : "the registry is reachable again");
    if (update.kind == Kind::kLost) print_notice(update.error_message);
    if (update.kind != Kind::kReceived || !reservation.fence) return false;
    const bool has_new_fence = std::exchange(fence_, *reservation.fence) != *reservation.fence;
    if (update.was_reclaimed) {
      print_notice(
          fmt::format("the reservation had expired, and holds the same hosts again with the fence {}", fence_));
    } else if (has_new_fence) {
      print_notice(
          "the reservation was swapped, but the command still uses the old hosts: see `slicewatch reservations "
          "$SLICEWATCH_RESERVATION --workers`");
      slices_ = reservation.slices;
      return true;
    }
    slices_.resize(reservation.slices.size());
    for (std::size_t index = 0; index < slices_.size(); ++index) {
      const auto& slice = reservation.slices[index];
      const auto previous = std::exchange(slices_[index], slice);
      if (slice.fault != previous.fault)
        print_notice(slice.name + (slice.fault.empty() ? " is intact" : " is broken: " + slice.fault));
      if (slice.notice != previous.notice && !slice.notice.empty()) print_notice(slice.name + ": " + slice.notice);
    }
    return reservation.state == ReservationState::kDegraded;
  }

 private:
  std::int64_t fence_;
  std::vector<ReservationInfo::Slice> slices_;
  bool is_unreachable_ = false;
};

// The job's descendants may still be using the slices, for example to save a checkpoint. Any signal ends the wait.
void wait_for_descendants(Job& job, const SignalQueue& signals, Time deadline) {
  while (job.poll_exit_status() && Job::signal_descendants(0) > 0 && get_monotonic_time() < deadline) {
    if (signals.wait(std::min(deadline, get_monotonic_time() + kProcessPollInterval))) return;
  }
}

}  // namespace

JobResult supervise_job(Job& job, ReservationSession& session, const SignalQueue& signals,
                        std::optional<Millis> grace_period, std::int64_t fence) {
  JobResult result;
  ReservationChangePrinter printer(fence);
  std::optional<Time> kill_time;
  std::optional<int> exit_status;
  while (!(exit_status = job.poll_exit_status())) {
    while (const auto update = session.pop_update()) {
      result.is_reservation_held = update->kind != ReservationUpdate::Kind::kLost;
      const bool must_stop = (printer.print_changes(*update) && grace_period) || !result.is_reservation_held;
      if (!must_stop || kill_time) continue;
      const Millis kill_delay = grace_period.value_or(kDefaultGracePeriod);
      print_notice("stopping the command with a grace period of " + format_age(kill_delay));
      Job::signal_descendants(SIGTERM);
      kill_time = get_monotonic_time() + kill_delay;
    }
    const bool must_kill = kill_time && get_monotonic_time() >= *kill_time;
    if (must_kill) Job::signal_descendants(SIGKILL);
    const Time deadline = must_kill ? get_monotonic_time() + kProcessPollInterval : kill_time.value_or(Time::max());
    if (const auto signal = signals.wait(deadline)) {
      if (!signal->from_terminal || !job.is_in_same_process_group()) job.signal_command(signal->number);
      result.received_sigint = result.received_sigint || signal->number == SIGINT;
    }
  }
  result.exit_status = *exit_status;
  if (kill_time) {
    wait_for_descendants(job, signals, *kill_time);
    Job::signal_descendants(SIGKILL);
  } else if (const std::size_t process_count = Job::signal_descendants(SIGTERM); process_count > 0) {
    print_notice(fmt::format("sent SIGTERM to the processes that the command left running: {}", process_count));
    wait_for_descendants(job, signals, get_monotonic_time() + kDefaultGracePeriod);
  }
  return result;
}

}  // namespace slicewatch
