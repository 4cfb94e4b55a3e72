#pragma once

#include <csignal>
#include <optional>

#include "util/time.h"

namespace slicewatch {

// Blocks signals so that they can be received synchronously. Construct it before starting any thread.
class SignalQueue {
 public:
  struct Signal {
    int number = 0;
    bool from_terminal = false;  // if true, the entire foreground process group received the signal

    bool requests_termination() const { return number != SIGUSR1 && number != SIGUSR2; }
  };

  SignalQueue();

  // Returns nullopt at `deadline`, on SIGCHLD or SIGPIPE, and after `wake`.
  std::optional<Signal> wait(Time deadline) const;
  // Terminates this process with `signal_number`, so that a calling shell also aborts its script.
  static void terminate_with_signal(int signal_number);
  // Makes `wait` return. Thread-safe.
  static void wake();

 private:
  sigset_t blocked_signals_{};
};

}  // namespace slicewatch
