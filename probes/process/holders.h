#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "probes/probe.h"
#include "probes/process/holder_facts.h"
#include "probes/process/open_devices.h"

namespace slicewatch {

// Finds the processes that have the input device nodes open, from the links in /proc/PID/fd. Links are matched by
// device number, which is independent of a chroot or another path, or by target path where a stat call could hang on an
// unresponsive network mount.
//
// Reading all links takes 100 ms on a host with many processes, so a scan skips processes whose CPU time is unchanged
// and has a budget for the others. It always reads the descriptors of new processes and of current holders. It then
// checks the descriptor counts of the newest processes (a job opens its chips soon after it starts) and, round-robin,
// of the others, and reads the descriptors if the count has changed. It reads the descriptors of all processes if
// inotify reports that a node was opened; inotify does not report this for a container's copy of the node.
class HolderProbe : public Probe<HolderFacts, std::vector<std::string>> {
 public:
  HolderFacts find_holders(const std::vector<std::string>& nodes);
  void read(const Input& nodes, const Publish& publish) override { publish(find_holders(nodes)); }

 private:
  struct ProcessState {
    int first_seen_scan = 0;
    int last_read_scan = 0;  // the last scan that read the descriptors, or 0
    std::int64_t cpu_time = 0;
    std::int64_t cpu_time_at_last_read = 0;
    bool is_kernel_thread = false;
    int descriptor_count = 0;
    bool is_unreadable = false;
    std::set<std::string> open_nodes;
  };

  struct RoundRobinCursor {
    int last_pid = 0;
    int remaining_budget = 0;  // negative after a large process; later scans deduct the excess
  };

  HolderFacts collect_facts(const std::vector<std::string>& nodes) const;
  void update_processes(bool is_listing_required);
  void list_processes();
  bool consume_open_events();
  void check_newest_processes();
  // `visit`, check_descriptor_count and scan_descriptors return their cost, in units of one link read.
  void visit_round_robin(RoundRobinCursor& cursor, int budget, const std::function<int(int, ProcessState&)>& visit);
  int check_descriptor_count(int pid, ProcessState& process);
  int scan_descriptors(int pid, ProcessState& process);
  void update_cpu_time(int pid, ProcessState& process) const;
  bool is_exempt_from_scan(int pid, const ProcessState& process) const;
  bool may_have_changed(int pid, const ProcessState& process) const;
  // Returns the cost of the device number lookups.
  int read_links(const std::string& process_directory, ProcessState& process);
  void match_nodes(std::string_view path, std::optional<dev_t> device_number, ProcessState& process) const;

  std::map<std::string, std::optional<dev_t>> device_numbers_;  // by node
  OpenDeviceReader open_devices_;
  bool has_device_numbers_ = false;
  std::map<int, ProcessState> processes_;
  FileDescriptor inotify_;
  int full_scan_budget_ = 0;  // prevents a monitor that polls a node from causing a full scan every time
  int scan_count_ = 0;
  int self_pid_ = 0;
  std::pair<int, int> last_pids_;  // the last allocated pid at each of the two previous scans
  bool is_in_container_ = false;
  RoundRobinCursor count_cursor_;
  RoundRobinCursor scan_cursor_;
};

// The name is empty if the process is not visible in /proc.
Holder read_holder(int pid);

}  // namespace slicewatch
