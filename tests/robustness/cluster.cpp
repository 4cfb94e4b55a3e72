#include "tests/robustness/cluster.h"

#include <sched.h>

#include <csignal>

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

void run_command_or_throw(const Arguments& command) {
  if (const ProcessResult result = Process(command).wait(); result.status != 0)
    throw std::runtime_error(fmt::format("{} failed: {}", fmt::join(command, " "), result.err));
}

}  // namespace

Machine::Machine(std::string name, int address_suffix)
    : name_(std::move(name)), address_(fmt::format("192.0.2.{}", address_suffix)) {
  const auto read_program_name = [this] {
    return read_trimmed_file(fmt::format("/proc/{}/comm", namespace_process_.get_pid()));
  };
  if (wait_until(read_program_name, "sleep") != "sleep")
    throw std::runtime_error("cannot create a network namespace: " + namespace_process_.read_stderr());
  run_command_or_throw({"sh", "-ec",
                        "ip link add name $0 type veth peer name eth0 netns $1; ip link set $0 master switch up", name_,
                        std::to_string(namespace_process_.get_pid())});
  run_command_or_throw(wrap_in_namespace(
      {"sh", "-ec", "ip link set lo up; ip address add $0/24 dev eth0; ip link set eth0 up", address_}));
}

Arguments Machine::wrap_in_namespace(const Arguments& command) const {
  return concat_arguments({"nsenter", fmt::format("--net=/proc/{}/ns/net", namespace_process_.get_pid())}, command);
}

void Machine::start_program(const Arguments& command) {
  if (!command.empty()) command_ = wrap_in_namespace(command);
  if (!process_) process_.emplace(command_);
}

void Machine::kill_program() {
  if (process_) previous_log_ += process_->stop(SIGKILL).err;
  process_.reset();
}

void Machine::send_signal(int signal_number) const {
  if (process_) process_->send_signal(signal_number);
}

void Machine::drop_packets(const Arguments& matches) const {
  std::string rules =
      "flush ruleset; add table ip faults; add chain ip faults in { type filter hook input priority 0; }";
  for (const std::string& match : matches) rules += fmt::format("; add rule ip faults in iif eth0 {} drop", match);
  run_command_or_throw(wrap_in_namespace({"nft", rules}));
}

Cluster::Cluster() {
  if (unshare(CLONE_NEWNET) != 0) throw_errno("create", "a network namespace");
  run_command_or_throw(
      {"sh", "-ec",
       "ip link set lo up; ip link add name switch type bridge; ip address add 192.0.2.1/24 dev switch; "
       "ip link set switch up"});
  start_etcd_members();
  start_registries();
  start_agents();
}

ProcessResult Cluster::run_etcdctl(const Arguments& arguments) const {
  return Process(
             concat_arguments({"etcdctl", "--command-timeout", "1s", "--dial-timeout", "1s", "--endpoints", etcd_urls_},
                              arguments))
      .wait();
}

void Cluster::start_etcd_members() {
  Arguments members;
  Arguments urls;
  for (int index = 0; index < 3; ++index) {
    const Machine& etcd = etcd_members.emplace_back(fmt::format("etcd{}", index), 10 + index);
    members.push_back(fmt::format("{}=http://{}:2380", etcd.get_name(), etcd.get_address()));
    urls.push_back(fmt::format("http://{}:2379", etcd.get_address()));
  }
  etcd_urls_ = fmt::to_string(fmt::join(urls, ","));
  initial_cluster_ = fmt::to_string(fmt::join(members, ","));
  for (Machine& etcd : etcd_members) {
    const std::string url = "http://" + etcd.get_address();
    etcd.start_program({"etcd", "--name", etcd.get_name(), "--data-dir", directory_ / etcd.get_name(),
                        "--listen-client-urls", url + ":2379", "--advertise-client-urls", url + ":2379",
                        "--listen-peer-urls", url + ":2380", "--initial-advertise-peer-urls", url + ":2380",
                        "--initial-cluster", initial_cluster_, "--pre-vote", "--snapshot-count", "10000"});
  }
}

void Cluster::start_registries() {
  for (int index = 0; index < 2; ++index) {
    Machine& registry = registries.emplace_back(fmt::format("registry{}", index), 20 + index);
    registry.start_program(
        make_command("slicewatch-registry",
                     {"--listen", registry.get_address() + ":7420", "--state-dir", directory_ / registry.get_name(),
                      "--etcd", etcd_urls_, "--etcd-allow-http", "true", "--history-events", "20000"}));
    credentials_.urls.push_back(fmt::format("https://{}:7420", registry.get_address()));
  }
  credentials_.pin = wait_until([this] { return read_trimmed_file(directory_ / "registry0/tls/pin"); }, Not(""));
  credentials_.token = read_trimmed_file(directory_ / "registry0/tokens/admin");
  if (credentials_.pin.empty()) throw std::runtime_error("no registry became the leader: " + registries[0].get_log());
}

void Cluster::start_agents() {
  mock_host_.add_tpus("v4", 4);
  for (int index = 0; index < 2 * kSliceCount; ++index)
    start_agent(index, hosts.emplace_back(fmt::format("host{}", index), 100 + index).get_name());
}

void Cluster::start_agent(int index, const std::string& host_id) {
  RegistryCredentials agent_credentials = credentials_;
  agent_credentials.token = read_trimmed_file(directory_ / "registry0/tokens/agent");
  Arguments command{"env", "SLICEWATCH_JOIN=" + encode_join_string({agent_credentials}), "TPU_ACCELERATOR_TYPE=v4-16",
                    fmt::format("TPU_NAME=slice{}", index / 2), fmt::format("TPU_WORKER_ID={}", index % 2)};
  for (const auto& [name, value] : mock_host_.environment) command.push_back(fmt::format("{}={}", name, value));
  hosts.at(index).start_program(concat_arguments(
      command, make_command("slicewatch-agent", {"--host-id", host_id, "--state-dir", directory_ / host_id})));
}

void Cluster::save_etcd_snapshot() const {
  run_command_or_throw({"etcdctl", "--endpoints", etcd_members.front().get_address() + ":2379", "snapshot", "save",
                        directory_ / "snapshot"});
}

void Cluster::restore_etcd_snapshot() {
  for (Machine& etcd : etcd_members) etcd.kill_program();
  for (Machine& etcd : etcd_members) {
    std::filesystem::remove_all(directory_ / etcd.get_name());
    run_command_or_throw({"etcdctl", "snapshot", "restore", directory_ / "snapshot", "--name", etcd.get_name(),
                          "--data-dir", directory_ / etcd.get_name(), "--initial-cluster", initial_cluster_,
                          "--initial-advertise-peer-urls", fmt::format("http://{}:2380", etcd.get_address())});
    etcd.start_program();
  }
}

ProcessResult Cluster::reset_store() const {
  return Process(make_command("slicewatch-registry", {"reset", "--state-dir", directory_ / "registry0", "--etcd",
                                                      etcd_urls_, "--etcd-allow-http", "true"}))
      .wait();
}

}  // namespace slicewatch
