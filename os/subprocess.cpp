#include "os/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "util/text.h"

namespace slicewatch {
namespace {

std::vector<std::string> build_environment(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> environment;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    if (!variables.contains(std::string(split(*entry, '=').front()))) environment.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) environment.push_back(std::string(name).append("=").append(value));
  return environment;
}

}  // namespace

Pipe make_pipe(std::string_view purpose) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("create a pipe for", purpose);
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

pid_t spawn_self(std::string_view purpose, SpawnOptions options) {
  std::vector<std::string> environment = build_environment(options.variables);
  std::erase_if(options.descriptors, [](const auto& mapping) { return mapping.second < 0; });
  const int first_unused_fd = (options.descriptors.empty() ? STDERR_FILENO : options.descriptors.rbegin()->first) + 1;
  // Each source is duplicated above all targets, so that no dup2 in the child overwrites the source of a later dup2.
  std::map<int, FileDescriptor> sources;
  for (const auto& [child_fd, parent_fd] : options.descriptors) {
    sources[child_fd] = FileDescriptor(fcntl(parent_fd, F_DUPFD_CLOEXEC, first_unused_fd));
    if (!sources[child_fd]) throw_errno("duplicate a descriptor for", purpose);
  }

  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  for (const auto& [child_fd, source] : sources) posix_spawn_file_actions_adddup2(&actions, source.get(), child_fd);
  if (options.is_isolated) {
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
      posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, first_unused_fd);
  }
  sigset_t all_signals{};
  sigfillset(&all_signals);
  posix_spawnattr_t attributes{};
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &all_signals);
  if (options.block_signals) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/proc/self/exe", &actions, &attributes,
                                to_c_string_array(options.arguments).data(), to_c_string_array(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) throw_errno("start a process for", purpose);
  return pid;
}

int to_exit_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::vector<char*> to_c_string_array(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace slicewatch
