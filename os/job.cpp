#include "os/job.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <span>
#include <system_error>
#include <thread>

#include "os/clock.h"
#include "os/log.h"
#include "os/subprocess.h"
#include "util/text.h"

namespace slicewatch {
namespace {

constexpr std::string_view kGuardFlag = "--job-guard";
constexpr std::size_t kCommandIndex = 5;
constexpr int kExitNotStarted = 126;

// Returns nullopt at end of file.
std::optional<int> read_int(const FileDescriptor& pipe) {
  int value = 0;
  return TEMP_FAILURE_RETRY(read(pipe.get(), &value, sizeof value)) > 0 ? std::optional(value) : std::nullopt;
}

void write_int(int status_fd, int value) {
  if (write(status_fd, &value, sizeof value) < 0) std::_Exit(kExitNotStarted);
}

// Reaps all terminated children. If `pid` is among them, returns its status, converted by `to_exit_status`.
std::optional<int> reap_children(pid_t pid) {
  std::optional<int> exit_status;
  int wait_status = 0;
  for (pid_t reaped_pid = 0; (reaped_pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
    if (reaped_pid == pid) exit_status = to_exit_status(wait_status);
  }
  return exit_status;
}

// Writes the command's pid to `status_fd`, followed by an errno value if fork or exec fails.
pid_t start_command(char** command, int status_fd) {
  fcntl(status_fd, F_SETFD, FD_CLOEXEC);
  const pid_t pid = fork();
  if (pid > 0) {
    close(status_fd);
    return pid;
  }
  int error = errno;
  write_int(status_fd, getpid());
  if (pid == 0) {
    // Kills the command if the guard is killed together with the guard's parent.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t no_signals{};
    sigemptyset(&no_signals);
    sigprocmask(SIG_SETMASK, &no_signals, nullptr);
    execvp(*command, command);
    error = errno;
  }
  write_int(status_fd, error);
  std::_Exit(kExitNotStarted);
}

void terminate_job(Millis grace_period) {
  Job::signal_descendants(SIGTERM);
  log_warning("`slicewatch run` was killed; stopping its command");
  const Time deadline = get_monotonic_time() + grace_period;
  while (Job::signal_descendants(0) > 0 && get_monotonic_time() < deadline) std::this_thread::sleep_for(Millis(100));
  Job::signal_descendants(SIGKILL);
}

}  // namespace

Job::Job(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables,
         Millis orphan_grace_period) {
  // Orphaned descendants are reparented to this process, so `signal_descendants` still finds them.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const std::string command_name = quote_text(command.front());
  Pipe status_pipe = make_pipe(command_name);
  const int status_fd = status_pipe.write_end.get();
  std::vector<std::string> arguments{"slicewatch", std::string(kGuardFlag), std::to_string(getpid()),
                                     std::to_string(status_fd), std::to_string(orphan_grace_period.count())};
  arguments.append_range(command);
  // The guard receives SIGCHLD synchronously, and must survive the signals that are sent to the job.
  guard_pid_ = spawn_self(command_name, {.arguments = std::move(arguments),
                                         .variables = variables,
                                         .descriptors = {{status_fd, status_fd}},
                                         .block_signals = true});
  status_pipe.write_end = FileDescriptor();
  command_pid_ = read_int(status_pipe.read_end).value_or(guard_pid_);
  if (const int error = read_int(status_pipe.read_end).value_or(0); error != 0)
    throw std::system_error(error, std::generic_category(), "cannot run " + command_name);
}

void Job::signal_command(int signal_number) const {
  if (!exit_status_) kill(command_pid_, signal_number);
}

bool Job::is_in_same_process_group() const { return getpgid(command_pid_) == getpgrp(); }

std::size_t Job::signal_descendants(int signal_number) {
  std::multimap<pid_t, pid_t> children_by_parent;
  for (const std::string& name : list_directory("/proc")) {
    // The command name can contain any character. The state, ppid, process group and session follow its ')'.
    const std::string stat = is_number(name) ? read_trimmed_file(Path("/proc") / name / "stat") : "";
    if (const auto fields = split(trim(get_last_segment(stat, ')')), ' ');
        fields.size() > 3 && fields[0] != "Z" && fields[3] == std::to_string(getsid(0)))
      children_by_parent.emplace(std::stoi(std::string(fields[1])), std::stoi(name));
  }
  std::vector<pid_t> process_tree{getpid()};
  for (std::size_t index = 0; index < process_tree.size(); ++index) {
    while (const auto child = children_by_parent.extract(process_tree[index])) {
      process_tree.push_back(child.mapped());
      kill(child.mapped(), signal_number);
    }
  }
  return process_tree.size() - 1;
}

std::optional<int> Job::poll_exit_status() {
  if (const auto status = reap_children(guard_pid_); !exit_status_) exit_status_ = status;
  return exit_status_;
}

void run_if_job_guard(int argc, char** argv) {
  const std::span arguments(argv, argc);
  if (arguments.size() <= kCommandIndex || arguments[1] != kGuardFlag) return;
  const auto parse_argument = [&](std::size_t index) {
    return static_cast<int>(std::strtol(arguments[index], nullptr, 10));
  };
  const pid_t parent_pid = parse_argument(2);
  const int status_fd = parse_argument(3);
  const Millis grace_period(parse_argument(4));
  prctl(PR_SET_NAME, "job-guard");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGCHLD);
  const pid_t command_pid = start_command(&arguments[kCommandIndex], status_fd);
  sigset_t child_signal{};
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  for (; getppid() == parent_pid; sigwaitinfo(&child_signal, nullptr)) {
    if (const auto status = reap_children(command_pid)) std::_Exit(*status);
  }
  terminate_job(grace_period);
  std::_Exit(0);
}

}  // namespace slicewatch
