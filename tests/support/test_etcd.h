#pragma once

#include "registry/store/etcd_client.h"
#include "tests/support/services.h"

namespace slicewatch {

// A real single-member etcd, on a loopback address that only this process uses.
class TestEtcd {
 public:
  // Does not start etcd. With the scheme "https", the `options` of `start` must name a certificate.
  explicit TestEtcd(const std::string& scheme = "http");

  // Starts or restarts etcd, keeping its data. `client_options` are passed to every later `run_etcdctl`.
  TestEtcd& start(const Arguments& options = {}, Arguments client_options = {});
  // Stops etcd, replaces its data with `etcdctl snapshot restore`, and restarts it.
  void restore_snapshot(const Path& file);
  Process& get_process() { return *process_; }
  const std::string& get_host() const { return host_; }
  const std::string& get_url() const { return url_; }
  EtcdClient make_client() const { return EtcdClient({{url_}}); }
  ProcessResult run_etcdctl(const Arguments& arguments) const;
  std::int64_t read_revision() const;
  // Returns options for a TestRegistry whose hosts stay alive without heartbeats. With the default `lease_ttl`, the
  // leader keeps serving through a stall of 5 s on a busy machine.
  Arguments make_registry_options(const Arguments& extra_options = {}, const char* lease_ttl = "8s") const;

 private:
  TemporaryDirectory directory_;
  std::string host_;
  std::string url_;
  std::string peer_url_;
  Arguments client_options_;
  std::optional<Process> process_;
};

}  // namespace slicewatch
