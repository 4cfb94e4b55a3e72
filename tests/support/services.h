#pragma once

#include <optional>
#include <string>

#include "protocol/json_builder.h"
#include "tests/support/mock_host.h"
#include "transport/http_client.h"

namespace slicewatch {

ClientResponse http_get(const std::string& url, const Fields& headers = {});

inline const Arguments kTlsArguments{"--listen", "0.0.0.0:0", "--silent-after", "10m", "--dead-after", "20m"};

// A registry process on a free port. With the default `options`, hosts stay alive for 10 minutes without heartbeats.
class TestRegistry {
 public:
  explicit TestRegistry(Arguments options = {"--silent-after", "10m", "--dead-after", "20m"},
                        Variables environment = {});

  // Restarts the registry with the same port and state directory.
  void start();
  // Throws if the registry does not become the leader within the timeout.
  void wait_until_leader() const;
  Process& get_process() { return *process_; }
  const std::string& get_url() const { return url_; }
  Path get_state_dir() const { return directory_ / "slicewatch/registry"; }
  // With XDG_STATE_HOME set to this directory, the CLI discovers the registry without flags.
  const Path& get_state_home() const { return directory_.get_path(); }
  // Returns an empty string without TLS.
  std::string read_pin() const { return read_trimmed_file(get_state_dir() / "tls/pin"); }
  std::string read_token(std::string_view role) const { return read_trimmed_file(get_state_dir() / "tokens" / role); }

  ClientResponse send_request(const std::string& method, const std::string& target, std::string_view role = "admin",
                              std::string_view body = "", const std::string& host_key = "") const;
  // Both use the host id as the host key.
  ClientResponse put_report(const Report& report, const std::string& revision = "1") const;
  int send_heartbeat(const std::string& host_id, const std::string& revision = "1") const;
  void add_hosts(const std::vector<Report>& reports) const;

  // Returns null unless the response status is 200.
  Json get_json(const std::string& target) const;
  // Returns the slice's state, followed by each reason's code and worker id: "broken: dead_host 1".
  std::string describe_verdict(const std::string& slice) const;
  ProcessResult run_cli(Arguments arguments) const;
  // Runs slicewatch-registry with the same settings and waits for it to exit. Use it for a subcommand, or without
  // `arguments` for a startup that is expected to fail.
  ProcessResult run_command(const Arguments& arguments = {}) const;

 private:
  TemporaryDirectory directory_;
  Arguments options_;
  Variables environment_;
  std::string url_;
  std::optional<Process> process_;
};

// An agent process on a mock host.
class TestAgent {
 public:
  TestAgent(const MockHost& host, const TestRegistry& registry, Arguments options = {});

  // Restarts the agent with the same state directory.
  void start();
  Process& get_process() { return *process_; }
  const std::string& get_url() const { return url_; }
  Json get_status() const;
  Path get_state_dir() const { return directory_.get_path(); }

 private:
  const MockHost& host_;
  TemporaryDirectory directory_;
  Arguments command_;
  std::string url_;
  std::optional<Process> process_;
};

}  // namespace slicewatch
