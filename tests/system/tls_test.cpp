#include <csignal>

#include "tests/support/checks.h"
#include "tests/support/raw_socket.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"
#include "transport/certificates.h"

namespace slicewatch {
namespace {

ProcessResult run_curl(Arguments arguments) {
  arguments.insert(arguments.begin(), {"curl", "--silent", "--show-error"});
  return Process(arguments).wait();
}

// Uses the openssl command to write a new key and a self-signed certificate for "localhost" to `directory`.
void write_certificate(const TemporaryDirectory& directory, int days) {
  const ProcessResult result = Process({"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj",
                                        "/CN=configured", "-addext", "subjectAltName=DNS:localhost", "-days",
                                        std::to_string(days), "-keyout", directory / "key", "-out", directory / "cert"})
                                   .wait();
  ASSERT_EQ(result.status, 0) << result.err;
}

std::string get_localhost_url(const TestRegistry& registry) {
  return fmt::format("https://localhost:{}/healthz", get_last_segment(registry.get_url(), ':'));
}

TEST(Tls, NonLoopbackListenerRequiresTls) {
  const TestRegistry registry(kTlsArguments);
  EXPECT_EQ(registry.send_request("GET", "/v1/counts").status, 200);
  EXPECT_THAT(RawSocket(registry.get_url()).send("GET /healthz HTTP/1.1\r\n\r\n").read_until(),
              AllOf(StartsWith("HTTP/1.1 400"), HasSubstr("use https://"), HasSubstr("<closed>")));
  EXPECT_THAT(RawSocket(registry.get_url()).send("\x16\x03\x01\xff\xff and no more TLS").read_until(),
              HasSubstr("<closed>"));
  EXPECT_NE(run_curl({"--insecure", "--tls-max", "1.1", get_localhost_url(registry)}).status, 0);
  EXPECT_EQ(registry.send_request("GET", "/v1/counts").status, 200);
}

TEST(Tls, TokenIsNotSentToUnverifiedServer) {
  const TestRegistry registry(kTlsArguments);
  const auto run_cli_with_pin = [&](const std::string& pin) {
    return run_cli({"slices"}, {{"SLICEWATCH_REGISTRY", registry.get_url()},
                                {"SLICEWATCH_TOKEN", registry.read_token("user")},
                                {"SLICEWATCH_PIN", pin}});
  };
  EXPECT_THAT(run_cli_with_pin(compute_pin(make_private_key())).err, HasSubstr("does not match the pin"));
  EXPECT_THAT(run_cli_with_pin("").err, HasSubstr("certificate is not trusted"));
  EXPECT_THAT(run_cli_with_pin("sha256//abc").err, HasSubstr("not a pin"));
  const Json tokens = parse_json(registry.send_request("GET", "/v1/tokens").body)["tokens"];
  EXPECT_EQ(tokens[3]["name"], "user");
  EXPECT_EQ(tokens[3]["last_used"], nullptr);
  EXPECT_EQ(run_cli_with_pin(registry.read_pin()).status, 0);
  EXPECT_EQ(run_cli({"slices"}, {{"XDG_STATE_HOME", registry.get_state_home()}}).status, 0);
}

TEST(Tls, TransfersLargeRequestsAndResponses) {
  const TestRegistry registry(kTlsArguments);
  for (int host = 0; host < 20; ++host) {
    Report report = make_host_report(fmt::format("h{}", host), "a", host);
    report.problems.assign(256, {"code", std::string(1000, 'x')});
    registry.add_hosts({report});
  }
  EXPECT_EQ(registry.get_json("/v1/hosts")["hosts"][19]["problems"].size(), 256);
}

TEST(Tls, CaCertificateAndPinStayValidAfterRestartWithNewName) {
  const TemporaryDirectory directory;
  TestRegistry registry({"--listen", "0.0.0.0:0", "--config", write_file(directory / "registry.toml", "")});
  const std::string pin = registry.read_pin();
  const Path ca_file = write_file(directory / "ca.pem", read_file(registry.get_state_dir() / "tls/ca.pem"));
  const Arguments new_name_arguments{"--cacert", ca_file, "--connect-to", "::" + registry.get_url().substr(8),
                                     "https://new.example/healthz"};
  EXPECT_THAT(run_curl(new_name_arguments).err, HasSubstr("subject name"));
  EXPECT_GT(get_earliest_expiry(read_file(ca_file)), WallTime(std::chrono::years(7000)));

  registry.get_process().stop(SIGKILL);
  std::filesystem::remove(registry.get_state_dir() / "tls/ca.pem");
  write_file(directory / "registry.toml", "advertise = 'new.example:443'");
  registry.start();
  EXPECT_EQ(run_curl(new_name_arguments).err, "");
  EXPECT_EQ(run_curl({"--cacert", ca_file, "--pinnedpubkey", pin, get_localhost_url(registry)}).out,
            R"({"status":"ok"})");
  EXPECT_THAT(registry.run_cli({"join-token", "--json"}).out, HasSubstr("https://new.example:443"));
}

TEST(Tls, RenewingConfiguredCertificateKeepsPinValid) {
  const TemporaryDirectory directory;
  write_certificate(directory, 5);
  TestRegistry registry(
      {"--listen", "0.0.0.0:0", "--tls-certificate", directory / "cert", "--tls-key", directory / "key"});
  EXPECT_THAT(registry.get_process().read_stderr(), HasSubstr("cert expires in "));
  EXPECT_EQ(run_curl({"--cacert", directory / "cert", get_localhost_url(registry)}).err, "");
  const std::string pin = registry.read_pin();

  write_certificate(directory, 90);
  registry.get_process().send_signal(SIGHUP);
  ASSERT_WITHIN_TIMEOUT(run_curl({"--cacert", directory / "cert", get_localhost_url(registry)}).err, "");
  EXPECT_EQ(registry.read_pin(), pin);
  EXPECT_EQ(registry.send_request("GET", "/v1/counts").status, 200);

  write_file(directory / "key", make_private_key());
  registry.get_process().send_signal(SIGHUP);
  ASSERT_WITHIN_TIMEOUT(registry.get_process().read_stderr(),
                        HasSubstr("the private key does not match the first certificate"));
  EXPECT_EQ(run_curl({"--cacert", directory / "cert", get_localhost_url(registry)}).err, "");

  write_certificate(directory, 90);
  write_file(directory / "cert", read_file(directory / "cert") + read_file(directory / "cert").substr(0, 200));
  registry.get_process().stop(SIGTERM);
  registry.start();
  EXPECT_THAT(registry.get_process().read_stderr(), HasSubstr("a certificate in the chain is malformed"));
  EXPECT_EQ(registry.send_request("GET", "/v1/counts").status, 200);
}

TEST(Tls, MissingKeyFailsStartup) {
  TestRegistry registry(kTlsArguments);
  registry.get_process().stop(SIGTERM);
  std::filesystem::remove(registry.get_state_dir() / "tls/key.pem");
  EXPECT_THAT(
      Process(make_command("slicewatch-registry", {"--listen", "0.0.0.0:0", "--state-dir", registry.get_state_dir()}))
          .wait()
          .err,
      HasSubstr("key.pem is missing"));
}

TEST(Tls, CorruptKeyFailsStartupAndIsNotOverwritten) {
  const TemporaryDirectory state_dir;
  write_file(state_dir / "tls/key.pem", "corrupt");
  const ProcessResult result =
      Process(make_command("slicewatch-registry", {"--listen", "0.0.0.0:0", "--state-dir", state_dir.get_path()}))
          .wait();
  EXPECT_THAT(result.err, HasSubstr("key.pem: contains no unencrypted PEM private key"));
  EXPECT_EQ(read_file(state_dir / "tls/key.pem"), "corrupt");
}

}  // namespace
}  // namespace slicewatch
