#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "util/time.h"

namespace slicewatch {

// A user's command and its descendants. The command runs under a guard process and inherits this
// process's terminal and process group. This process must have no other children.
class Job {
 public:
  // Adds `variables` to the environment. Throws std::system_error if `command` cannot be started.
  // If this process is killed, the job receives SIGTERM, and SIGKILL after `orphan_grace_period`.
  Job(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables,
      Millis orphan_grace_period);

  void signal_command(int signal_number) const;
  bool is_in_same_process_group() const;
  // Signals all descendants in this session, which excludes daemons. Returns the number signalled.
  static std::size_t signal_descendants(int signal_number);
  // Returns the command's exit status, or 128 plus the signal number; nullopt while it is running.
  std::optional<int> poll_exit_status();

 private:
  pid_t guard_pid_ = 0;
  pid_t command_pid_ = 0;
  std::optional<int> exit_status_;
};

// A guard is a second instance of this executable that runs as the parent of a job's command and exits with the
// command's status. If the guard's parent dies first, the guard terminates all of the job's processes.
// Call this first in main. Never returns in a guard process.
void run_if_job_guard(int argc, char** argv);

}  // namespace slicewatch
