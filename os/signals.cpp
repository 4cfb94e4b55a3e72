#include "os/signals.h"

#include <unistd.h>

#include <algorithm>

#include "os/clock.h"

namespace slicewatch {

SignalQueue::SignalQueue() {
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  sigemptyset(&blocked_signals_);
  for (const int number : {SIGCHLD, SIGPIPE, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) {
    // A signal that nohup or a shell set to SIG_IGN stays ignored.
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&blocked_signals_, number);
  }
  pthread_sigmask(SIG_BLOCK, &blocked_signals_, nullptr);
}

std::optional<SignalQueue::Signal> SignalQueue::wait(Time deadline) const {
  const auto wait_ms = std::clamp<Millis>(deadline - get_monotonic_time(), Millis(0), std::chrono::hours(1)).count();
  const timespec timeout{wait_ms / 1000, wait_ms % 1000 * 1'000'000};
  siginfo_t info{};
  const int number = sigtimedwait(&blocked_signals_, &info, &timeout);
  if (number <= 0 || number == SIGCHLD || number == SIGPIPE) return std::nullopt;
  // The kernel sends a terminal's SIGHUP only to the session leader, not to the process group.
  return Signal{number, info.si_code == SI_KERNEL && number != SIGHUP};
}

void SignalQueue::terminate_with_signal(int signal_number) {
  sigset_t signal_set{};
  sigemptyset(&signal_set);
  sigaddset(&signal_set, signal_number);
  pthread_sigmask(SIG_UNBLOCK, &signal_set, nullptr);
  static_cast<void>(raise(signal_number));
}

void SignalQueue::wake() { kill(getpid(), SIGCHLD); }

}  // namespace slicewatch
