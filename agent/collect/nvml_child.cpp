#include "agent/collect/nvml_child.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <mutex>
#include <span>

#include <array>

#include "agent/collect/facts_json.h"
#include "os/clock.h"
#include "os/subprocess.h"
#include "probes/nvidia/nvml.h"

namespace slicewatch {
namespace {

constexpr std::string_view kNvmlChildFlag = "--nvml-child";
// Separate from stdout, to which NVIDIA's libraries write warnings.
constexpr int kResultFd = 3;
constexpr int kInheritedFd = 4;

void write_result(const NvmlFacts& partial_facts) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  dprintf(kResultFd, "%s\n", dump_json(partial_facts).c_str());
}

}  // namespace

void run_if_nvml_child(int argc, char** argv) {
  const std::span arguments(argv, argc);
  if (arguments.size() < 3 || arguments[1] != kNvmlChildFlag) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "slicewatch-nvml");
  query_nvml(arguments[2], arguments.subspan(3), write_result);
  std::_Exit(0);
}

NvmlChild::NvmlChild(const std::string& library, const std::vector<std::string>& addresses,
                     const FileDescriptor& inherited_descriptor) {
  Pipe pipe = make_pipe("NVML");
  std::vector<std::string> arguments{"slicewatch-nvml", std::string(kNvmlChildFlag), library};
  arguments.append_range(addresses);
  // Isolated, so that a hung child does not keep the agent's listening socket open after the agent exits.
  pid_ = spawn_self("NVML",
                    {.arguments = std::move(arguments),
                     .descriptors = {{kResultFd, pipe.write_end.get()}, {kInheritedFd, inherited_descriptor.get()}},
                     .is_isolated = true});
  result_pipe_ = std::move(pipe.read_end);
}

NvmlChild::~NvmlChild() {
  // SIGTERM is sent first, because killing a monitoring process with SIGKILL can freeze a GPU.
  for (const int signal : {SIGTERM, SIGKILL}) {
    if (pid_ > 0) kill(pid_, signal);
    if (wait_for_exit(get_monotonic_time() + std::chrono::seconds(2))) return;
  }
  wait_for_exit(Time::max());
}

bool NvmlChild::wait_for_exit(Time deadline) {
  std::array<char, 4096> buffer{};
  while (pid_ > 0) {
    const Time now = get_monotonic_time();
    if (now >= deadline) return false;
    pollfd descriptor{.fd = result_pipe_.get(), .events = POLLIN};
    // After the pipe has closed, the exit status is polled every 10 ms.
    if (poll(&descriptor, 1,
             static_cast<int>(std::min(deadline - now, result_pipe_ ? Millis(1000) : Millis(10)).count())) > 0) {
      const ssize_t length = read(result_pipe_.get(), buffer.data(), buffer.size());
      if (length == 0) result_pipe_ = FileDescriptor();
      unparsed_output_.append(buffer.data(), std::max<ssize_t>(length, 0));
      for (std::size_t end = 0; (end = unparsed_output_.find('\n')) != std::string::npos;
           unparsed_output_.erase(0, end + 1))
        process_line({unparsed_output_.data(), end});
    } else if (int status = 0; waitpid(pid_, &status, WNOHANG) != 0) {
      pid_ = 0;
      if (WIFSIGNALED(status))
        facts_.error = fmt::format("the NVML child process was terminated by signal {}", WTERMSIG(status));
    }
  }
  return true;
}

void NvmlChild::process_line(std::string_view line) {
  try {
    auto partial_facts = parse_json(line).get<NvmlFacts>();
    facts_.gpus.merge(partial_facts.gpus);
    if (!partial_facts.error.empty()) facts_.error = partial_facts.error;
  } catch (const std::exception& error) {
    facts_.error = fmt::format("invalid output from the NVML child process: {}", error.what());
  }
}

}  // namespace slicewatch
