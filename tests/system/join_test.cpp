#include <netinet/in.h>

#include <csignal>

#include "client/join_string.h"
#include "tests/support/checks.h"
#include "tests/support/services.h"
#include "transport/certificates.h"

namespace slicewatch {
namespace {

class JoinTest : public testing::Test {
 protected:
  std::string create_join_string(Arguments options = {}) const {
    options.insert(options.begin(), {"join-token", "--address", registry.get_url()});
    const ProcessResult result = registry.run_cli(options);
    EXPECT_EQ(result.status, 0) << result.err;
    return std::string(trim(result.out));
  }

  void start_agent() {
    host.environment.erase("SLICEWATCH_AGENT_STATE_DIR");
    agent.emplace(make_command("slicewatch-agent", {"--config", config_path}), host.environment);
    agent_url = agent->wait_for_logged_url();
  }

  std::string get_agent_status() const { return http_get(agent_url + "/v1/status").body; }
  std::string get_host_state() const { return Json(registry.get_json("/v1/hosts/h")["state"]).dump(); }
  // Waits for two changes of the last heartbeat time, because the first can come from a request that was in flight.
  void wait_for_heartbeats() const {
    const auto get_heartbeat_time = [&] { return Json(registry.get_json("/v1/hosts/h")["last_heard"]).dump(); };
    for (int change = 0; change < 2; ++change) {
      const std::string previous_time = get_heartbeat_time();
      ASSERT_WITHIN_TIMEOUT(get_heartbeat_time(), Not(previous_time));
    }
  }

  ProcessResult run_join(const std::string& text) const { return run_cli({"join", text, "--config", config_path}); }
  ProcessResult run_as_user(Arguments arguments) const {
    return run_cli(std::move(arguments), {{"HOME", directory.get_path()}});
  }

  TemporaryDirectory directory;
  TestRegistry registry{kTlsArguments};
  MockHost host;
  Path join_file = directory / "etc/join";
  Path config_path = write_file(directory / "agent.toml",
                                fmt::format("host_id = 'h'\nlisten = '127.0.0.1:0'\nstate_dir = '{}'\njoin_file = '{}'",
                                            (directory / "state").string(), join_file.string()));
  std::optional<Process> agent;
  std::string agent_url;
};

TEST_F(JoinTest, RunningAgentReportsAfterJoin) {
  start_agent();
  ASSERT_WITHIN_TIMEOUT(get_agent_status(), HasSubstr("has not joined"));
  const std::string text = create_join_string();
  EXPECT_EQ(run_join(text).out, fmt::format("This host reports to {} as h.\n", registry.get_url()));
  EXPECT_EQ(get_host_state(), R"("alive")");
  EXPECT_EQ(std::filesystem::status(join_file).permissions(), std::filesystem::perms(0600));

  const std::string all_output = get_agent_status() + agent->read_stderr() + registry.get_process().read_stderr() +
                                 registry.run_cli({"tokens", "--json"}).out +
                                 read_file(registry.get_state_dir() / "registry.db") +
                                 read_file(registry.get_state_dir() / "registry.db-wal");
  EXPECT_THAT(all_output, Not(HasSubstr(parse_join_string(text).credentials.token.substr(4))));
  EXPECT_THAT(all_output, Not(HasSubstr(std::string(kJoinPrefix))));
}

TEST_F(JoinTest, ReadsJoinStringFromEnvironment) {
  host.environment[kJoinVariable] = create_join_string();
  start_agent();
  ASSERT_WITHIN_TIMEOUT(get_host_state(), R"("alive")");
  EXPECT_EQ(run_cli({"hosts"}, {{kJoinVariable, create_join_string({"--role", "reader"})}}).status, 0);
}

TEST_F(JoinTest, ReadsJoinStringFromMetadata) {
  MetadataServer metadata(make_tpu_vm_metadata("a", 0));
  metadata.set_value("instance/attributes/slicewatch-join", create_join_string());
  host.use_metadata(metadata);
  start_agent();
  ASSERT_WITHIN_TIMEOUT(get_host_state(), R"("alive")");
  EXPECT_THAT(
      agent->read_stderr() + get_agent_status() + host.run_cli({"doctor", "--json", "--config", config_path}).out,
      AllOf(Not(HasSubstr(std::string(kJoinPrefix))), Not(HasSubstr("has not joined"))));
}

TEST_F(JoinTest, InvalidJoinFileIsReportedAndHeartbeatsContinue) {
  write_file(join_file, create_join_string({"--role", "admin"}));
  start_agent();
  ASSERT_WITHIN_TIMEOUT(get_agent_status(), HasSubstr("is for the role admin"));
  write_file(join_file, create_join_string());
  // The agent keeps credentials only after it has received a successful response with them.
  ASSERT_WITHIN_TIMEOUT(agent->read_stderr(), HasSubstr("reporting to"));
  EXPECT_EQ(get_host_state(), R"("alive")");
  write_file(join_file, create_join_string().substr(0, 100));
  ASSERT_WITHIN_TIMEOUT(agent->read_stderr(), HasSubstr("truncated"));
  const std::string revoked = create_join_string({"--name", "old"});
  registry.run_cli({"revoke", "old"});
  write_file(join_file, revoked);
  ASSERT_WITHIN_TIMEOUT(get_agent_status(), HasSubstr("has been revoked"));
  wait_for_heartbeats();
  EXPECT_THAT(run_cli({"doctor", "--json", "--config", config_path}, host.environment).out,
              HasSubstr("join_string_unused"));
}

TEST_F(JoinTest, LogsNewErrorAfterUrlIsCorrected) {
  // A bound socket that does not listen refuses connections, and no other process can take its port.
  const FileDescriptor closed_socket(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t address_size = sizeof address;
  ASSERT_EQ(bind(closed_socket.get(), reinterpret_cast<sockaddr*>(&address), address_size), 0);
  ASSERT_EQ(getsockname(closed_socket.get(), reinterpret_cast<sockaddr*>(&address), &address_size), 0);
  JoinCredentials wrong_token = parse_join_string(create_join_string());
  wrong_token.credentials.token = "unknown";
  JoinCredentials wrong_url = wrong_token;
  wrong_url.credentials.urls = {fmt::format("https://127.0.0.1:{}", ntohs(address.sin_port))};
  write_file(join_file, encode_join_string(wrong_url));
  start_agent();
  ASSERT_WITHIN_TIMEOUT(agent->read_stderr(), HasSubstr("Connection refused"));
  write_file(join_file, encode_join_string(wrong_token));
  ASSERT_WITHIN_TIMEOUT(agent->read_stderr(), HasSubstr("HTTP 401"));
}

TEST_F(JoinTest, AcceptsSplitJoinStringAndNeverPrintsIt) {
  const std::string text = create_join_string({"--role", "reader"});
  EXPECT_EQ(run_as_user({"join", text.substr(0, 20), text.substr(20)}).status, text[20] == '-' ? 2 : 0);
  EXPECT_THAT(run_as_user({"hosts", text.substr(0, 20), text.substr(20)}).err, Not(HasSubstr(text.substr(30))));
}

TEST_F(JoinTest, InvalidJoinStringDoesNotReplaceSavedString) {
  const std::string valid_string = create_join_string();
  EXPECT_EQ(run_join(valid_string).status, 1) << "no agent runs";
  JoinCredentials wrong_pin = parse_join_string(valid_string);
  wrong_pin.credentials.pin = compute_pin(make_private_key());
  const std::string revoked = create_join_string({"--name", "old"});
  registry.run_cli({"revoke", "old"});
  for (const auto& [text, cause] :
       Fields{{encode_join_string(wrong_pin), "does not match the pin"}, {revoked, "revoked"}}) {
    const ProcessResult result = run_join(text);
    EXPECT_EQ(result.status, 3);
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
  EXPECT_EQ(run_join(valid_string.substr(0, valid_string.size() - 1)).status, 2);
  EXPECT_EQ(read_trimmed_file(join_file), valid_string);
}

TEST_F(JoinTest, RotatesTokenWithoutOutage) {
  start_agent();
  ASSERT_EQ(run_join(create_join_string({"--name", "old"})).status, 0);
  ASSERT_EQ(run_join(create_join_string({"--name", "new"})).status, 0);
  EXPECT_THAT(registry.run_cli({"tokens"}).out, testing::ContainsRegex("new .* ago +h\n"));
  ASSERT_EQ(registry.run_cli({"revoke", "old"}).status, 0);
  wait_for_heartbeats();
  EXPECT_THAT(agent->read_stderr(), Not(HasSubstr("revoked")));
  ASSERT_EQ(registry.run_cli({"revoke", "new"}).status, 0);
  ASSERT_WITHIN_TIMEOUT(get_agent_status(), HasSubstr("has been revoked"));
}

TEST_F(JoinTest, TokensAndRevocationsSurviveCrash) {
  EXPECT_THAT(run_as_user({"join", create_join_string({"--role", "reader", "--name", "ann"})}).out,
              HasSubstr("as the reader ann"));
  const std::string revoked = create_join_string({"--role", "admin", "--name", "bob"});
  registry.run_cli({"revoke", "bob"});
  registry.get_process().stop(SIGKILL);
  registry.start();
  EXPECT_EQ(run_as_user({"slices"}).status, 0);
  EXPECT_THAT(run_as_user({"join-token"}).err, HasSubstr("role admin, not reader"));
  EXPECT_EQ(run_cli({"slices"}, {{kJoinVariable, revoked}}).status, 3);
  EXPECT_THAT(registry.run_cli({"tokens"}).out, AllOf(HasSubstr("ann"), Not(HasSubstr("bob"))));
}

TEST_F(JoinTest, RejectsInvalidTokenRequests) {
  create_join_string({"--name", "ann"});
  EXPECT_THAT(registry.run_cli({"join-token", "--name", "ann"}).err, HasSubstr("already named"));
  EXPECT_THAT(registry.run_cli({"join-token", "--name", "admin"}).err, HasSubstr("already named"));
  EXPECT_THAT(registry.run_cli({"join-token", "--name", "a/b"}).err, HasSubstr("is not a name"));
  EXPECT_THAT(registry.run_cli({"join-token", "--role", "root"}).err, HasSubstr("not one of admin"));
  EXPECT_THAT(registry.run_cli({"revoke", "agent"}).err, HasSubstr("delete tokens/agent"));
  EXPECT_EQ(registry.run_cli({"revoke", "nobody"}).status, 1);
  EXPECT_THAT(registry.send_request("POST", "/v1/tokens", "admin", R"({"role":"user","nmae":"x"})").body,
              HasSubstr("nearest"));
}

TEST_F(JoinTest, DoesNotSendSavedTokenToOtherRegistry) {
  run_as_user({"join", create_join_string({"--role", "admin"})});
  std::string authorization = "nothing";
  TestServer other_server([&](const HttpRequest& request, const ResponseWriter& writer) {
    authorization = find_field_value(request.headers, "Authorization");
    writer.send_error({401, "no"});
  });
  EXPECT_THAT(run_as_user({"slices", "--registry", other_server.get_url()}).err, HasSubstr("needs a token"));
  other_server.stop();
  EXPECT_EQ(authorization, "Bearer");
}

TEST_F(JoinTest, RedactsSecretPassedAsWrongArgument) {
  const std::string text = create_join_string();
  for (const std::string& secret : {text, parse_join_string(text).credentials.token}) {
    for (const Arguments& arguments : std::vector<Arguments>{{secret},
                                                             {"hosts", secret},
                                                             {"host", secret},
                                                             {"hosts", "--registry", secret},
                                                             {"hosts", "--token-file", secret},
                                                             {"hosts", "--pin", secret},
                                                             {"join", "--file", secret},
                                                             {"revoke", secret}}) {
      const ProcessResult result = registry.run_cli(arguments);
      EXPECT_NE(result.status, 0);
      EXPECT_THAT(result.out + result.err, Not(HasSubstr(secret.substr(8, 16))));
    }
  }
}

}  // namespace
}  // namespace slicewatch
