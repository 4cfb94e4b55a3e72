#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "probes/system/variable_facts.h"
#include "tests/support/temporary_directory.h"

namespace slicewatch {

using Arguments = std::vector<std::string>;

struct ProcessResult {
  int status = 0;  // the exit status, or 128 plus the signal
  std::string out;
  std::string err;
};

// A child process whose environment is `environment`, PATH and an empty HOME directory. The destructor kills the
// process, and fails the test if its stderr contains a sanitizer report.
class Process {
 public:
  Process(const Arguments& command, Variables environment = {});  // NOLINT(google-explicit-constructor)
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t get_pid() const { return pid_; }
  void send_signal(int signal_number) const;
  ProcessResult wait();
  ProcessResult stop(int signal_number);
  std::string read_stdout() const { return read_file(home_directory_ / "out"); }
  std::string read_stderr() const { return read_file(home_directory_ / "err"); }
  // Waits until the process logs a loopback URL, and returns the URL.
  std::string wait_for_logged_url() const;

 private:
  TemporaryDirectory home_directory_;
  pid_t pid_ = 0;
};

Arguments concat_arguments(Arguments first, const Arguments& second);
// Returns the command line for the built program `name`. The variable PROGRAMS overrides the program directory, for
// example with a sanitizer build.
Arguments make_command(std::string_view name, Arguments arguments);
ProcessResult run_cli(Arguments arguments, Variables environment = {});

}  // namespace slicewatch
