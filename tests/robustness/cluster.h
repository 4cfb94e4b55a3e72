#pragma once

#include <deque>

#include "client/join_string.h"
#include "tests/support/mock_host.h"

namespace slicewatch {

// One program in a separate network namespace, connected to the bridge in this process's namespace.
class Machine {
 public:
  Machine(std::string name, int address_suffix);

  void start_program(const Arguments& command = {});  // an empty `command` repeats the previous command
  void kill_program();
  void send_signal(int signal_number) const;
  // Drops incoming packets that match any of the nftables expressions in `matches`.
  void drop_packets(const Arguments& matches) const;
  const std::string& get_name() const { return name_; }
  const std::string& get_address() const { return address_; }
  std::string get_log() const { return previous_log_ + (process_ ? process_->read_stderr() : ""); }

 private:
  Arguments wrap_in_namespace(const Arguments& command) const;

  std::string name_;
  std::string address_;
  Process namespace_process_{{"unshare", "--net", "sleep", "infinity"}};
  Arguments command_;
  std::optional<Process> process_;
  std::string previous_log_;
};

// Three etcd members, two registries and 32 agents in slices of two. The constructor moves the calling thread into a
// new, isolated network namespace, which requires root or a user namespace.
class Cluster {
 public:
  static constexpr int kSliceCount = 16;

  Cluster();

  // Returns the admin credentials, with the URLs of both registries.
  const RegistryCredentials& get_credentials() const { return credentials_; }
  ProcessResult run_etcdctl(const Arguments& arguments) const;
  // Uses a new state directory. The machine must not be running an agent.
  void start_agent(int index, const std::string& host_id);
  void save_etcd_snapshot() const;
  // Restores every etcd member from the saved snapshot.
  void restore_etcd_snapshot();
  ProcessResult reset_store() const;

  std::deque<Machine> etcd_members;
  std::deque<Machine> registries;
  std::deque<Machine> hosts;

 private:
  void start_etcd_members();
  void start_registries();
  void start_agents();

  TemporaryDirectory directory_;
  MockHost mock_host_;
  std::string etcd_urls_;
  std::string initial_cluster_;
  RegistryCredentials credentials_;
};

}  // namespace slicewatch
