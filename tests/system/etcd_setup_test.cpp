// Tests one registry against an etcd that is down, secured, full or misconfigured.

#include <csignal>

#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/test_etcd.h"
#include "tests/support/test_server.h"
#include "transport/certificates.h"

namespace slicewatch {
namespace {

class EtcdSetupTest : public testing::Test {
 protected:
  ProcessResult run_registry_until_exit(const Path& state_dir) const {
    return Process(make_command("slicewatch-registry",
                                etcd.make_registry_options({"--state-dir", state_dir, "--listen", "127.0.0.1:0"})))
        .wait();
  }

  TemporaryDirectory directory;
  TestEtcd etcd;
};

TEST_F(EtcdSetupTest, RegistryWaitsForEtcdAndSkipsUnreachableMembers) {
  const TestEtcd stopped_etcd;
  TestRegistry registry({"--etcd", stopped_etcd.get_url() + ',' + etcd.get_url()});
  EXPECT_EQ(http_get(registry.get_url() + "/healthz").status, 200);
  EXPECT_EQ(http_get(registry.get_url() + "/readyz").status, 503);
  ASSERT_WITHIN_TIMEOUT(registry.get_process().read_stderr(), HasSubstr(etcd.get_url() + ": Connection refused"));
  etcd.start();
  registry.wait_until_leader();
}

TEST_F(EtcdSetupTest, PrefixesIsolateFleets) {
  const TestRegistry first_registry(etcd.start().make_registry_options({"--etcd-prefix", "/fleet"}));
  const TestRegistry second_registry(etcd.make_registry_options({"--etcd-prefix", "/fleet2"}));
  first_registry.wait_until_leader();
  second_registry.wait_until_leader();
  first_registry.add_hosts({make_host_report("a0", "a", 0)});
  EXPECT_NE(first_registry.read_token("admin"), second_registry.read_token("admin"));
  EXPECT_EQ(second_registry.describe_verdict("a"), "unknown");
  EXPECT_EQ(etcd.run_etcdctl({"get", "--keys-only", "/fleet/data/host/a0"}).out, "/fleet/data/host/a0\n\n");
}

TEST_F(EtcdSetupTest, UsesTlsClientCertificateAndPassword) {
  TestEtcd secured_etcd("https");
  const std::string key = directory / "key";
  const std::string certificate = directory / "certificate";
  // Self-signed. etcd's gateway rejects a client certificate that has a common name.
  ASSERT_EQ(
      Process({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout",
               key, "-out", certificate, "-subj", "/O=test", "-addext", "subjectAltName=IP:" + secured_etcd.get_host()})
          .wait()
          .status,
      0);
  secured_etcd.start(
      {"--cert-file", certificate, "--key-file", key, "--trusted-ca-file", certificate, "--client-cert-auth"},
      {"--cacert", certificate, "--cert", certificate, "--key", key});
  for (const Arguments& arguments :
       std::vector<Arguments>{{"user", "add", "root:root"},
                              {"user", "grant-role", "root", "root"},
                              {"user", "add", "watch:two words"},
                              {"role", "add", "watch"},
                              {"role", "grant-permission", "watch", "--prefix", "readwrite", "/slicewatch/"},
                              {"user", "grant-role", "watch", "watch"},
                              {"auth", "enable"}})
    ASSERT_EQ(secured_etcd.run_etcdctl(arguments).status, 0) << arguments.front();

  Arguments options;
  const auto expect_error_after_adding = [&](const Arguments& extra_options, const auto& log_matcher) {
    options = concat_arguments(options, extra_options);
    TestRegistry registry(secured_etcd.make_registry_options(options));
    ASSERT_WITHIN_TIMEOUT(registry.get_process().read_stderr(), log_matcher);
  };
  expect_error_after_adding({}, HasSubstr("set etcd_ca"));
  expect_error_after_adding({"--etcd-ca", certificate}, HasSubstr("cannot use etcd"));
  expect_error_after_adding({"--etcd-certificate", certificate, "--etcd-key", key}, HasSubstr("set etcd_user"));
  expect_error_after_adding(
      {"--etcd-user", "watch", "--etcd-password-file", write_file(directory / "password", "wrong-one")},
      AllOf(HasSubstr("authentication failed"), Not(HasSubstr("wrong-one"))));
  write_file(directory / "password", "\xEF\xBB\xBFtwo words\r\n");
  TestRegistry registry(secured_etcd.make_registry_options(options));
  registry.wait_until_leader();
  // Disabling and enabling authentication invalidates the registry's token.
  ASSERT_EQ(secured_etcd.run_etcdctl({"--user", "root:root", "auth", "disable"}).status, 0);
  ASSERT_EQ(secured_etcd.run_etcdctl({"auth", "enable"}).status, 0);
  ASSERT_WITHIN_TIMEOUT(registry.put_report(make_host_report("a0", "a", 0)).status, 200);
}

TEST_F(EtcdSetupTest, WritesFailWhileEtcdQuotaIsExceeded) {
  TestRegistry registry(etcd.start({"--quota-backend-bytes", "2000000"}).make_registry_options());
  registry.wait_until_leader();
  registry.add_hosts({make_host_report("a0", "a", 0), make_host_report("a1", "a", 1)});
  EtcdClient client = etcd.make_client();
  EXPECT_ANY_THROW(for (int count = 0; count < 1000; ++count)
                       client.run_transaction({}, {client.encode_put("padding", std::string(200'000, 'x'))}, 10s));
  ASSERT_WITHIN_TIMEOUT(registry.run_cli({"reserve", "--type", "v4"}).err, HasSubstr("etcdctl alarm disarm"));
  EXPECT_EQ(registry.describe_verdict("a"), "ready");
  for (const Arguments& arguments : std::vector<Arguments>{
           {"compact", "--physical", std::to_string(etcd.read_revision())}, {"defrag"}, {"alarm", "disarm"}})
    ASSERT_EQ(etcd.run_etcdctl(arguments).status, 0);
  ASSERT_WITHIN_TIMEOUT(registry.run_cli({"reserve", "--type", "v4"}).status, 0);
}

TEST_F(EtcdSetupTest, RejectsNewerFormatWithoutWritingAndReportsDamagedRecord) {
  etcd.start().run_etcdctl({"put", "/slicewatch/control/format", "3"});
  const std::int64_t revision_before = etcd.read_revision();
  EXPECT_THAT(run_registry_until_exit(directory.get_path()).err, HasSubstr("/slicewatch/ in etcd has format 3"));
  EXPECT_EQ(etcd.read_revision(), revision_before);
  etcd.run_etcdctl({"put", "/slicewatch/control/format", "1"});
  etcd.run_etcdctl({"put", "/slicewatch/data/secret/../escape", "\"x\""});
  const ProcessResult result = run_registry_until_exit(directory.get_path());
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("is damaged: record \"secret/../escape\""));
}

TEST_F(EtcdSetupTest, SwitchFromSqliteWithFleetDataRequiresRestore) {
  TestRegistry registry;
  registry.add_hosts({make_host_report("a0", "a", 0)});
  registry.get_process().stop(SIGTERM);
  {
    // The switch is rejected even if an empty registry has already initialized etcd.
    const TestRegistry empty_registry(etcd.start().make_registry_options());
    empty_registry.wait_until_leader();
    EXPECT_THAT(run_registry_until_exit(registry.get_state_dir()).err,
                HasSubstr("registry.db, but the settings name /slicewatch/ in etcd"));
  }
  const Arguments local_options{"--state-dir", registry.get_state_dir(), "--listen", "127.0.0.1:0"};
  Process(make_command("slicewatch-registry", concat_arguments({"backup", directory / "backup"}, local_options)))
      .wait();
  Process(make_command("slicewatch-registry",
                       concat_arguments({"restore", directory / "backup"}, etcd.make_registry_options(local_options))))
      .wait();
  const Process migrated_registry(make_command("slicewatch-registry", etcd.make_registry_options(local_options)));
  ASSERT_WITHIN_TIMEOUT(migrated_registry.read_stderr(), HasSubstr("leading, with 1 host"));
}

TEST_F(EtcdSetupTest, RejectsDifferentStorePrefixOrCluster) {
  TestRegistry registry(etcd.start().make_registry_options());
  registry.wait_until_leader();
  registry.get_process().stop(SIGTERM);
  // This cluster has a different fleet under the same prefix.
  TestEtcd other_etcd;
  TestRegistry(other_etcd.start().make_registry_options()).wait_until_leader();
  for (const Arguments& store_options :
       {Arguments{}, Arguments{"--etcd", etcd.get_url(), "--etcd-prefix", "/slicewtach"},
        Arguments{"--etcd", other_etcd.get_url()}}) {
    const ProcessResult result =
        Process(make_command("slicewatch-registry",
                             concat_arguments({"--state-dir", registry.get_state_dir(), "--listen", "127.0.0.1:0"},
                                              store_options)))
            .wait();
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, HasSubstr("this registry's fleet is in"));
  }
}

TEST_F(EtcdSetupTest, SkipsLearnerMember) {
  // The response of a learner in etcd 3.6.
  const TestServer learner([](const HttpRequest& /*request*/, const ResponseWriter& response_writer) {
    response_writer.send({400, R"({"code":9,"message":"etcdserver: rpc not supported for learner"})"});
  });
  const TestRegistry registry({"--etcd", learner.get_url() + ',' + etcd.start().get_url()});
  EXPECT_NO_THROW(registry.wait_until_leader());
}

TEST(EtcdSettings, ReportsEachInvalidSetting) {
  for (const auto& [options, expected_error] : std::vector<std::pair<Arguments, std::string>>{
           {{"http://192.0.2.1:2379"}, "unencrypted"},
           {{"https://ann:secret@192.0.2.1"}, "cannot hold a user name"},
           {{"127.0.0.1", "--etcd-user", "ann"}, "must be set together"},
           {{"127.0.0.1", "--etcd-ca", "/nowhere"}, "cannot read /nowhere"},
           {{"127.0.0.1", "--etcd-lease", "2500ms"}, "whole number of seconds"},
           {{"127.0.0.1", "--etcd-prefix", "a b"}, "is not a prefix"}}) {
    const ProcessResult result =
        Process(make_command("slicewatch-registry", concat_arguments({"--check", "--etcd"}, options))).wait();
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, HasSubstr(expected_error));
  }
}

}  // namespace
}  // namespace slicewatch
