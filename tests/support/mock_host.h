#pragma once

#include <memory>
#include <string>

#include "model/report.h"
#include "tests/support/metadata_server.h"
#include "tests/support/process.h"

namespace slicewatch {

// With a larger factor, a sanitized probe on a loaded machine would exceed its timeout.
inline constexpr int kFastClockFactor = 3;

struct MockFunction {
  std::string address;
  int vendor = 0;
  int device = 0;
  std::string driver;
  int pci_class = 0xff0000;
  int subsystem_device = 0;
};

// A host simulated with umockdev: programs that run on it read its /sys, /dev and /proc through the real libudev. It
// has no DMI product name, so they contact no metadata server except the mock passed to `use_metadata`.
class MockHost {
 public:
  MockHost();
  MockHost(const MockHost&) = delete;
  MockHost& operator=(const MockHost&) = delete;
  ~MockHost();

  void add_function(const MockFunction& function);
  // `node` is relative to /dev. If `address` is empty, the node has no sysfs entry.
  void add_node(const std::string& node, const std::string& address = "");
  void add_vfio_node(const std::string& address, int group);
  // Adds chips starting at 0000:00:04.0. `generation` is "v2", "v3", "v4", "v5e", "v5p", "v6e", "7x", "8i" or "8t".
  MockHost& add_tpus(const std::string& generation, int chip_count, bool are_nodes_in_sysfs = true);
  void add_process(int pid, const std::string& name, const std::string& open_file);
  void add_pid_namespace(const std::string& name) const;
  // Sends a udev event for the function at `address`. The test process must have umockdev's library preloaded, and this
  // must be its most recently created host.
  void send_event(const std::string& address, const char* action) const;
  // Replaces `path` with a FIFO whose reads block until the returned descriptor is closed.
  static FileDescriptor make_blocking_file(const Path& path);
  MockHost& use_metadata(const MetadataServer& server);
  // Divides every period and timeout of the programs on this host by `factor`.
  MockHost& use_fast_clock(int factor = kFastClockFactor);

  // Returns the real path of a path on this host, such as "dev/accel0".
  Path get_path(std::string_view path) const { return root_ / path; }
  Path get_function_directory(const std::string& address) const { return get_path("sys/devices/pci0000:00") / address; }

  ProcessResult run_cli(Arguments arguments) const { return slicewatch::run_cli(std::move(arguments), environment); }
  Report run_probe(const Arguments& options = {}) const;

  Variables environment;

 private:
  void add_device(const std::string& record);

  struct Testbed;
  std::unique_ptr<Testbed> testbed_;
  Path root_;
  int next_minor_ = 0;
};

}  // namespace slicewatch
