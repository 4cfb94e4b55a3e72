#include "probes/process/holders.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <ctime>
#include <memory>

namespace slicewatch {
namespace {

// Budgets and costs are in units of one link read, which takes 2 to 5 microseconds.
constexpr int kNewestProcessBudget = 400;
constexpr int kCountCheckBudget = 400;
constexpr int kDescriptorScanBudget = 200;
constexpr int kMinScansBetweenRereads = 10;
constexpr int kFullScanBudgetPerScan = 1000;
constexpr int kMaxFullScanBudget = 500'000;
constexpr int kOpenCost = 3;
constexpr int kDeviceNumberCost = 3;
constexpr int kScansPerKernelThreadCheck = 150;
// A periodic listing is needed because pids can wrap around between scans, and a restored process selects its pid.
constexpr int kScansPerListing = 15;

bool is_process_exit_error(int error) { return error == ENOENT || error == ESRCH; }

// Returns the CPU time of all threads in nanoseconds, or nullopt if the process has exited or `pid` is a thread id.
std::optional<std::int64_t> read_cpu_time(int pid) {
  // The clock id that clock_getcpuclockid computes, without its validating system call.
  const auto clock = static_cast<clockid_t>((~static_cast<unsigned>(pid) << 3U) | 2U);
  timespec cpu_time{};
  if (clock_gettime(clock, &cpu_time) != 0) return std::nullopt;
  return (cpu_time.tv_sec * 1'000'000'000) + cpu_time.tv_nsec;
}

// Returns 0 if the value is unavailable.
int read_last_allocated_pid() {
  const std::string text = read_trimmed_file("/proc/sys/kernel/ns_last_pid");
  return is_number(text) ? std::stoi(text) : 0;
}

bool is_kernel_thread(int pid) {
  constexpr unsigned long kKernelThreadFlag = 0x200000;
  // The flags are the seventh field after the name, which may contain any character.
  const std::string status = read_trimmed_file(fmt::format("/proc/{}/stat", pid));
  const auto fields = split(trim(get_last_segment(status, ')')), ' ');
  return fields.size() > 6 && (std::strtoul(std::string(fields[6]).c_str(), nullptr, 10) & kKernelThreadFlag) != 0;
}

// Returns true if sysfs is real but the PID namespace is nested, so that invisible processes can open the chips.
bool is_in_container() {
  constexpr std::string_view kInitialPidNamespace = "pid:[4026531836]";
  const std::string pid_namespace = read_link_basename("/proc/self/ns/pid");
  struct statfs file_system{};
  return !pid_namespace.empty() && pid_namespace != kInitialPidNamespace && statfs("/sys/devices", &file_system) == 0 &&
         file_system.f_type == SYSFS_MAGIC;
}

std::map<std::string, std::optional<dev_t>> read_device_numbers(const std::vector<std::string>& nodes) {
  std::map<std::string, std::optional<dev_t>> numbers;
  for (const std::string& node : nodes) {
    struct stat status{};
    numbers[node] =
        stat(node.c_str(), &status) == 0 && S_ISCHR(status.st_mode) ? std::optional(status.st_rdev) : std::nullopt;
  }
  return numbers;
}

}  // namespace

Holder read_holder(int pid) { return {pid, escape_unprintable(read_trimmed_file(fmt::format("/proc/{}/comm", pid)))}; }

HolderFacts HolderProbe::find_holders(const std::vector<std::string>& nodes) {
  if (nodes.empty()) return {};
  if (const auto numbers = read_device_numbers(nodes); std::exchange(device_numbers_, numbers) != numbers)
    processes_.clear();
  has_device_numbers_ = std::ranges::any_of(device_numbers_, [](const auto& node) { return node.second.has_value(); });
  if (scan_count_ % kScansPerListing == 0) open_devices_.clear_mount_cache();
  full_scan_budget_ = scan_count_++ == 0 ? kMaxFullScanBudget
                                         : std::min(full_scan_budget_ + kFullScanBudgetPerScan, kMaxFullScanBudget);
  const bool is_full_scan = full_scan_budget_ > 0 && consume_open_events();
  // If /proc belongs to another PID namespace, its pids cannot be used to read CPU clocks.
  if (scan_count_ == 1 && read_link_basename("/proc/self") == std::to_string(getpid())) self_pid_ = getpid();
  update_processes(is_full_scan);
  for (auto& [pid, process] : processes_) {
    if (!may_have_changed(pid, process)) update_cpu_time(pid, process);
    if (process.last_read_scan == 0 || !process.open_nodes.empty() || process.is_unreadable)
      scan_descriptors(pid, process);
    if (!is_full_scan) continue;
    // Forces a read, because on some kernels a short run does not advance the CPU time.
    process.cpu_time_at_last_read = -1;
    full_scan_budget_ -= scan_descriptors(pid, process);
  }
  check_newest_processes();
  visit_round_robin(count_cursor_, kCountCheckBudget, std::bind_front(&HolderProbe::check_descriptor_count, this));
  // The count is unchanged if a process closes as many descriptors as it opens.
  visit_round_robin(scan_cursor_, kDescriptorScanBudget, [this](int pid, ProcessState& process) {
    return scan_count_ - process.last_read_scan < kMinScansBetweenRereads ? 0 : scan_descriptors(pid, process);
  });

  if (scan_count_ == 1) is_in_container_ = is_in_container();
  return collect_facts(nodes);
}

HolderFacts HolderProbe::collect_facts(const std::vector<std::string>& nodes) const {
  HolderFacts facts{.is_in_container = is_in_container_};
  // hidepid hides other users' processes, including pid 1, without an error.
  if (!processes_.contains(1)) facts.unreadable_process = Holder{1};
  for (const std::string& node : nodes) facts.by_node.try_emplace(node);
  for (const auto& [pid, process] : processes_) {
    if (process.is_unreadable && !facts.unreadable_process) facts.unreadable_process = read_holder(pid);
    for (const std::string& node : process.open_nodes) facts.by_node[node].push_back(read_holder(pid));
  }
  return facts;
}

// Listing /proc costs 1 microsecond per process, and a large host has thousands of kernel threads. Testing only the
// pids allocated since the previous scan is usually much cheaper.
void HolderProbe::update_processes(bool is_listing_required) {
  const int last_pid = self_pid_ == 0 ? 0 : read_last_allocated_pid();
  const auto [second_previous_pid, previous_pid] = std::exchange(last_pids_, {last_pids_.second, last_pid});
  if (is_listing_required || processes_.empty() || scan_count_ % kScansPerListing == 0 || second_previous_pid == 0 ||
      second_previous_pid > previous_pid || previous_pid > last_pid ||
      std::cmp_greater(last_pid - second_previous_pid, processes_.size())) {
    list_processes();
    return;
  }
  std::erase_if(processes_,
                [](const auto& entry) { return entry.second.cpu_time == 0 && !read_cpu_time(entry.first); });
  // Each pid is tested in two scans, because its process may not have been fully created at the first.
  for (int pid = second_previous_pid + 1; pid <= last_pid; ++pid) {
    if (pid > previous_pid) processes_.erase(pid);
    if (read_cpu_time(pid)) processes_.try_emplace(pid, ProcessState{.first_seen_scan = scan_count_});
  }
}

void HolderProbe::list_processes() {
  std::vector<int> pids;
  for (const std::string& name : list_directory("/proc/")) {
    if (is_number(name)) pids.push_back(std::stoi(name));
  }
  std::ranges::sort(pids);
  std::erase_if(processes_, [&](const auto& entry) { return !std::ranges::binary_search(pids, entry.first); });
  for (const int pid : pids) processes_.try_emplace(pid, ProcessState{.first_seen_scan = scan_count_});
}

void HolderProbe::check_newest_processes() {
  std::vector<std::pair<int, int>> candidates;
  for (const auto& [pid, process] : processes_) {
    if (process.descriptor_count > 0 && may_have_changed(pid, process))
      candidates.emplace_back(process.first_seen_scan, pid);
  }
  std::ranges::sort(candidates, std::greater<>());
  int budget = kNewestProcessBudget;
  for (const auto& [first_seen_scan, pid] : candidates) {
    if (ProcessState& process = processes_.at(pid); process.descriptor_count <= budget)
      budget -= check_descriptor_count(pid, process);
  }
}

void HolderProbe::visit_round_robin(RoundRobinCursor& cursor, int budget,
                                    const std::function<int(int, ProcessState&)>& visit) {
  cursor.remaining_budget = std::min(cursor.remaining_budget, 0) + budget;
  for (std::size_t visited_count = 0; cursor.remaining_budget > 0 && visited_count < processes_.size();
       ++visited_count) {
    auto next = processes_.upper_bound(cursor.last_pid);
    if (next == processes_.end()) next = processes_.begin();
    cursor.last_pid = next->first;
    cursor.remaining_budget -= visit(next->first, next->second);
  }
}

int HolderProbe::check_descriptor_count(int pid, ProcessState& process) {
  if (process.last_read_scan == scan_count_ || !may_have_changed(pid, process)) return 0;
  // st_size is the descriptor count since Linux 6.2, and 0 on older kernels.
  struct stat status{};
  const bool is_count_unchanged = stat(fmt::format("/proc/{}/fd", pid).c_str(), &status) == 0 && status.st_size > 0 &&
                                  status.st_size == process.descriptor_count;
  return 1 + (is_count_unchanged ? 0 : scan_descriptors(pid, process));
}

bool HolderProbe::consume_open_events() {
  if (!inotify_) inotify_ = FileDescriptor(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  // Added on every scan, because a node may have been recreated. Adding a watch does not open the node.
  for (const auto& [node, number] : device_numbers_) inotify_add_watch(inotify_.get(), node.c_str(), IN_OPEN);
  std::array<char, 4096> events{};
  bool has_events = false;
  while (::read(inotify_.get(), events.data(), events.size()) > 0) has_events = true;
  return has_events;
}

void HolderProbe::update_cpu_time(int pid, ProcessState& process) const {
  if (self_pid_ != 0 && !is_exempt_from_scan(pid, process)) process.cpu_time = read_cpu_time(pid).value_or(0);
}

bool HolderProbe::is_exempt_from_scan(int pid, const ProcessState& process) const {
  // Kernel threads are checked periodically, because a pid can be reused between scans.
  return pid == self_pid_ ||
         (process.is_kernel_thread && scan_count_ - process.last_read_scan < kScansPerKernelThreadCheck);
}

bool HolderProbe::may_have_changed(int pid, const ProcessState& process) const {
  return !is_exempt_from_scan(pid, process) &&
         (process.cpu_time == 0 || process.cpu_time != process.cpu_time_at_last_read || !process.open_nodes.empty() ||
          process.is_unreadable);
}

int HolderProbe::scan_descriptors(int pid, ProcessState& process) {
  if (process.last_read_scan == scan_count_ || !may_have_changed(pid, process)) return 0;
  update_cpu_time(pid, process);
  process = {process.first_seen_scan, scan_count_, process.cpu_time, process.cpu_time};
  int cost = kOpenCost + read_links(fmt::format("/proc/{}", pid), process);
  if (process.descriptor_count == 0 && !process.is_unreadable) {
    // After the main thread exits, the descriptors are listed only under the remaining threads.
    const std::string task_directory = fmt::format("/proc/{}/task", pid);
    for (const std::string& thread : list_directory(task_directory)) {
      if (process.descriptor_count == 0 && thread != std::to_string(pid))
        cost += read_links(fmt::format("{}/{}", task_directory, thread), process);
    }
    process.is_kernel_thread = self_pid_ != 0 && process.descriptor_count == 0 && is_kernel_thread(pid);
    cost += 2 * kOpenCost;
  }
  return cost + process.descriptor_count;
}

int HolderProbe::read_links(const std::string& process_directory, ProcessState& process) {
  const std::unique_ptr<DIR, int (*)(DIR*)> descriptors(opendir((process_directory + "/fd").c_str()), closedir);
  process.is_unreadable = !descriptors && !is_process_exit_error(errno);
  open_devices_.select_process(process_directory);
  int cost = 0;
  std::array<char, PATH_MAX> buffer{};
  while (const dirent* entry = descriptors && !process.is_unreadable ? readdir(descriptors.get()) : nullptr) {
    if (entry->d_name[0] == '.') continue;
    ++process.descriptor_count;
    const ssize_t length = readlinkat(dirfd(descriptors.get()), entry->d_name, buffer.data(), buffer.size());
    process.is_unreadable = length < 0 && !is_process_exit_error(errno);
    const std::string_view target(buffer.data(), std::max<ssize_t>(length, 0));
    // Sockets and pipes have no path.
    if (!target.starts_with('/')) continue;
    const bool needs_number = has_device_numbers_ && target != "/dev/null";
    cost += needs_number ? kDeviceNumberCost : 0;
    match_nodes(target, needs_number ? open_devices_.read_device_number(entry->d_name) : std::nullopt, process);
  }
  return cost;
}

void HolderProbe::match_nodes(std::string_view path, std::optional<dev_t> device_number, ProcessState& process) const {
  constexpr std::string_view kDeleted = " (deleted)";
  if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
  for (const auto& [node, number] : device_numbers_) {
    // For a process in a chroot, the path is prefixed with the chroot directory.
    if (number && device_number ? number == device_number : path.ends_with(node)) process.open_nodes.insert(node);
  }
}

}  // namespace slicewatch
