#include "tests/support/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "os/state_dir.h"
#include "os/subprocess.h"
#include "tests/support/checks.h"

namespace slicewatch {

Process::Process(const Arguments& command, Variables environment) {
  environment.emplace("PATH", get_environment_variable("PATH"));
  environment.emplace("HOME", home_directory_.get_path());
  // umockdev's library must be loaded before the sanitizer's run-time library.
  environment.emplace("ASAN_OPTIONS", "verify_asan_link_order=0");
  Arguments assignments;
  for (const auto& [name, value] : environment) assignments.push_back(fmt::format("{}={}", name, value));
  Arguments arguments = command;
  const auto argv = to_c_string_array(arguments);
  const auto envp = to_c_string_array(assignments);
  const FileDescriptor stdin_file(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const FileDescriptor stdout_file(open((home_directory_ / "out").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  const FileDescriptor stderr_file(open((home_directory_ / "err").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));

  pid_ = fork();
  if (pid_ < 0) throw_errno("start", command.front());
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(stdin_file.get(), STDIN_FILENO);
  dup2(stdout_file.get(), STDOUT_FILENO);
  dup2(stderr_file.get(), STDERR_FILENO);
  execvpe(argv.front(), argv.data(), envp.data());
  _exit(127);
}

Process::~Process() {
  if (pid_ > 0) stop(SIGKILL);
  EXPECT_THAT(read_stderr(), AllOf(Not(HasSubstr("Sanitizer")), Not(HasSubstr("runtime error:"))));
}

void Process::send_signal(int signal_number) const {
  if (pid_ > 0) kill(pid_, signal_number);
}

ProcessResult Process::wait() {
  int status = 0;
  if (pid_ > 0) waitpid(std::exchange(pid_, 0), &status, 0);
  return {to_exit_status(status), read_stdout(), read_stderr()};
}

ProcessResult Process::stop(int signal_number) {
  send_signal(signal_number);
  return wait();
}

std::string Process::wait_for_logged_url() const {
  constexpr std::string_view kUrlPrefix = "http://127.0.0.1:";
  const std::string log = wait_until([this] { return read_stderr(); }, HasSubstr(std::string(kUrlPrefix)));
  const auto start = log.find(kUrlPrefix);
  if (start == std::string::npos) throw std::runtime_error("the service did not start: " + log);
  return log.substr(start, log.find_first_not_of("0123456789", start + kUrlPrefix.size()) - start);
}

Arguments concat_arguments(Arguments first, const Arguments& second) {
  first.append_range(second);
  return first;
}

Arguments make_command(std::string_view name, Arguments arguments) {
  const std::string program_directory = get_environment_variable("PROGRAMS");
  arguments.insert(arguments.begin(), Path(program_directory.empty() ? PROGRAM_DIR : program_directory) / name);
  return arguments;
}

ProcessResult run_cli(Arguments arguments, Variables environment) {
  return Process(make_command("slicewatch", std::move(arguments)), std::move(environment)).wait();
}

}  // namespace slicewatch
