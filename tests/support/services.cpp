#include "tests/support/services.h"

#include "protocol/report_json.h"
#include "tests/support/checks.h"

namespace slicewatch {

ClientResponse http_get(const std::string& url, const Fields& headers) {
  return HttpClient().send({.url = url, .headers = headers, .timeout = 10s});
}

TestRegistry::TestRegistry(Arguments options, Variables environment)
    : options_(std::move(options)), environment_(std::move(environment)) {
  if (!std::ranges::contains(options_, "--listen")) options_.insert(options_.end(), {"--listen", "127.0.0.1:0"});
  options_.insert(options_.end(), {"--state-dir", get_state_dir()});
  start();
}

void TestRegistry::start() {
  process_.emplace(make_command("slicewatch-registry", options_), environment_);
  const std::string log = wait_until([this] { return process_->read_stderr(); }, HasSubstr("listening on"));
  url_ = split(read_trimmed_file(get_state_dir() / "running"), ',').front();
  if (url_.empty()) throw std::runtime_error("the registry did not start: " + log);
  std::string& listen_address = *(std::ranges::find(options_, "--listen") + 1);
  listen_address = fmt::format("{}:{}", split(listen_address, ':').front(), get_last_segment(url_, ':'));
}

void TestRegistry::wait_until_leader() const {
  if (wait_until([this] { return send_request("GET", "/readyz").status; }, 200) != 200)
    throw std::runtime_error("the registry did not become the leader: " + process_->read_stderr());
}

ClientResponse TestRegistry::send_request(const std::string& method, const std::string& target, std::string_view role,
                                          std::string_view body, const std::string& host_key) const {
  const Fields headers{{"Authorization", "Bearer " + read_token(role)}, {std::string(kHostKeyHeader), host_key}};
  return HttpClient().send({method, url_ + target, headers, body, 20s, std::size_t{1} << 30U, read_pin()});
}

ClientResponse TestRegistry::put_report(const Report& report, const std::string& revision) const {
  return send_request("PUT", make_target({"v1", "hosts", report.host_id}, {{"revision", revision}}), "agent",
                      encode_report(report), escape_unprintable(report.host_id));
}

int TestRegistry::send_heartbeat(const std::string& host_id, const std::string& revision) const {
  return send_request("POST", make_target({"v1", "hosts", host_id, "heartbeat"}, {{"revision", revision}}), "agent", "",
                      host_id)
      .status;
}

void TestRegistry::add_hosts(const std::vector<Report>& reports) const {
  for (const Report& report : reports) {
    const ClientResponse response = put_report(report);
    EXPECT_EQ(response.status, 200) << response.body << response.error;
  }
}

Json TestRegistry::get_json(const std::string& target) const {
  const ClientResponse response = send_request("GET", target, "reader");
  return response.status == 200 ? parse_json(response.body) : Json();
}

std::string TestRegistry::describe_verdict(const std::string& slice) const {
  const Json verdict_json = get_json(make_target({"v1", "slices", slice}));
  if (verdict_json.is_null()) return "unknown";
  std::string text = verdict_json["state"];
  const char* separator = ": ";
  for (const Json& reason : verdict_json["reasons"]) {
    text += std::exchange(separator, ", ") + reason["code"].get<std::string>();
    if (!reason["worker_id"].is_null()) text += " " + reason["worker_id"].dump();
  }
  return text;
}

ProcessResult TestRegistry::run_cli(Arguments arguments) const {
  return slicewatch::run_cli(
      std::move(arguments),
      {{"SLICEWATCH_REGISTRY", url_}, {"SLICEWATCH_TOKEN", read_token("admin")}, {"SLICEWATCH_PIN", read_pin()}});
}

ProcessResult TestRegistry::run_command(const Arguments& arguments) const {
  return Process(make_command("slicewatch-registry", concat_arguments(arguments, options_)), environment_).wait();
}

TestAgent::TestAgent(const MockHost& host, const TestRegistry& registry, Arguments options) : host_(host) {
  if (!std::ranges::contains(options, "--registry")) options.insert(options.end(), {"--registry", registry.get_url()});
  options.insert(options.end(), {"--token-file", registry.get_state_dir() / "tokens/agent", "--listen", "127.0.0.1:0",
                                 "--state-dir", get_state_dir()});
  command_ = make_command("slicewatch-agent", std::move(options));
  start();
}

void TestAgent::start() {
  process_.emplace(command_, host_.environment);
  url_ = process_->wait_for_logged_url();
}

Json TestAgent::get_status() const {
  const ClientResponse response = http_get(url_ + "/v1/status");
  return response.status == 200 ? parse_json(response.body) : Json();
}

}  // namespace slicewatch
