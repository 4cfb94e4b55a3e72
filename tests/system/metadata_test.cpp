#include "probes/gce/metadata.h"

#include "tests/support/checks.h"
#include "tests/support/mock_host.h"
#include "tests/support/reports.h"

namespace slicewatch {
namespace {

class MetadataTest : public testing::Test {
 protected:
  MetadataTest() { host.add_tpus("v4", 4).use_metadata(server); }

  MetadataServer server{make_tpu_vm_metadata("train-a", 1)};
  MockHost host;
};

TEST_F(MetadataTest, RequestsIndividualKeysWithoutProxy) {
  MetadataServer proxy({});
  host.environment["http_proxy"] = host.environment["all_proxy"] = "http://" + proxy.get_host();
  const Report report = host.run_probe();
  ASSERT_TRUE(report.slice);
  EXPECT_EQ(report.slice->name, "train-a");
  EXPECT_THAT(server.get_requested_paths(), Each(AllOf(Not(HasSubstr("ssh")), Not(testing::EndsWith("/")))));
  EXPECT_THAT(proxy.get_requested_paths(), IsEmpty());
}

TEST_F(MetadataTest, RetriesTransientErrorsButNotAbsentKeys) {
  server.remaining_failure_count = 3;
  EXPECT_THAT(host.run_probe().problems, IsEmpty());
  EXPECT_THAT(server.get_requested_paths(), Contains("instance/attributes/created-by").Times(1));
}

TEST_F(MetadataTest, AcceptsGke404WithoutFlavorHeader) {
  server.mode = MetadataServer::Mode::kNoFlavorOnErrors;
  EXPECT_THAT(host.run_probe().problems, IsEmpty());
  WatchedMetadataKey absent_key{kUpcomingMaintenanceKey};
  EXPECT_TRUE(MetadataClient(server.get_host()).wait_for_change(absent_key));
  server.mode = MetadataServer::Mode::kNoFlavor;
  EXPECT_FALSE(MetadataClient(server.get_host()).wait_for_change(absent_key));
}

TEST_F(MetadataTest, RejectsInvalidResponses) {
  using enum MetadataServer::Mode;
  host.use_fast_clock();
  for (const auto& [mode, expected_message] : {std::pair{kNoFlavor, "lacks Metadata-Flavor"},
                                               {kRedirect, "HTTP 301"},
                                               {kUnavailable, "HTTP 503"},
                                               {kHang, "request timed out"}}) {
    server.mode = mode;
    const Report report = host.run_probe();
    EXPECT_EQ(report.slice, std::nullopt);
    EXPECT_THAT(report.problems, Contains(testing::Field(&Problem::message, HasSubstr(expected_message))));
  }
  EXPECT_THAT(server.get_requested_paths(), Not(Contains("redirected")));
}

TEST_F(MetadataTest, ReadResumesAtFailedKey) {
  MetadataClient client(server.get_host());
  server.set_value("instance/attributes/tpu-env", std::string(2 << 20, 'x'));
  EXPECT_TRUE(client.read_all_keys(20s).has_never_responded());
  server.set_value("instance/attributes/tpu-env", "");
  EXPECT_EQ(client.read_all_keys(20s).values.at("instance/name"), "t1v-n-0a1b2c3d-w-1");
  EXPECT_THAT(server.get_requested_paths(), Contains("instance/name").Times(1));
}

TEST_F(MetadataTest, CanBeDisabled) {
  host.environment["SLICEWATCH_USE_METADATA"] = "false";
  EXPECT_THAT(host.run_probe().host_id, StartsWith("host-"));
  EXPECT_THAT(server.get_requested_paths(), IsEmpty());
}

TEST_F(MetadataTest, RejectsOversizedValue) {
  server.set_value("instance/attributes/tpu-env", std::string(2 << 20, 'x'));
  EXPECT_THAT(host.run_probe().problems, Contains(testing::Field(&Problem::message, HasSubstr("too large"))));
}

TEST_F(MetadataTest, ReportsInvalidHostOverride) {
  host.environment["GCE_METADATA_HOST"] = "http://" + server.get_host();
  EXPECT_THAT(host.run_probe().problems, Contains(testing::Field(&Problem::message, HasSubstr("GCE_METADATA_HOST"))));
  EXPECT_THAT(server.get_requested_paths(), IsEmpty());
}

}  // namespace
}  // namespace slicewatch
