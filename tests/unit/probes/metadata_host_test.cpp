#include "probes/gce/metadata.h"
#include "tests/support/checks.h"

namespace slicewatch {
namespace {

TEST(Metadata, IsQueriedOnlyOnGce) {
  EXPECT_EQ(select_metadata_host("", "Google Compute Engine"), "metadata.google.internal");
  EXPECT_EQ(select_metadata_host("127.0.0.1:1", "Google Compute Engine"), "127.0.0.1:1");
  EXPECT_EQ(select_metadata_host("", "m5.large"), std::nullopt);
  EXPECT_EQ(select_metadata_host("", ""), std::nullopt);
}

}  // namespace
}  // namespace slicewatch
