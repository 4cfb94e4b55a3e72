#include "tests/support/test_etcd.h"

#include <unistd.h>

#include "tests/support/checks.h"

namespace slicewatch {

TestEtcd::TestEtcd(const std::string& scheme) {
  static int port = 23'790;
  const auto pid = static_cast<unsigned>(getpid());
  host_ = fmt::format("127.{}.{}.{}", 100 + (pid >> 16U), (pid >> 8U) % 256, pid % 256);
  url_ = fmt::format("{}://{}:{}", scheme, host_, port++);
  peer_url_ = fmt::format("http://{}:{}", host_, port++);
}

TestEtcd& TestEtcd::start(const Arguments& options, Arguments client_options) {
  client_options_ = std::move(client_options);
  process_.emplace(concat_arguments(
      {"etcd", "--data-dir", directory_ / "data", "--listen-client-urls", url_, "--advertise-client-urls", url_,
       "--listen-peer-urls", peer_url_, "--initial-advertise-peer-urls", peer_url_, "--initial-cluster",
       "default=" + peer_url_, "--heartbeat-interval", "20", "--election-timeout", "200"},
      options));
  const std::string log =
      wait_until([this] { return process_->read_stderr(); }, HasSubstr("ready to serve client requests"));
  if (!log.contains("ready to serve")) throw std::runtime_error("etcd did not start: " + log);
  return *this;
}

void TestEtcd::restore_snapshot(const Path& file) {
  process_.reset();
  std::filesystem::remove_all(directory_ / "data");
  const ProcessResult result =
      run_etcdctl({"snapshot", "restore", file, "--data-dir", directory_ / "data", "--initial-cluster",
                   "default=" + peer_url_, "--initial-advertise-peer-urls", peer_url_});
  if (result.status != 0) throw std::runtime_error("etcdctl cannot restore the snapshot: " + result.err);
  start();
}

ProcessResult TestEtcd::run_etcdctl(const Arguments& arguments) const {
  return Process(concat_arguments(concat_arguments({"etcdctl", "--endpoints", url_}, client_options_), arguments))
      .wait();
}

std::int64_t TestEtcd::read_revision() const { return make_client().read_range({"none/"}, 10s).revision; }

Arguments TestEtcd::make_registry_options(const Arguments& extra_options, const char* lease_ttl) const {
  return concat_arguments({"--etcd", url_, "--etcd-lease", lease_ttl, "--silent-after", "10m", "--dead-after", "20m"},
                          extra_options);
}

}  // namespace slicewatch
