#include "protocol/responses.h"

#include "protocol/fleet_json.h"
#include "tests/support/checks.h"

namespace slicewatch {
namespace {

TEST(Responses, PageContainsItemsAndCursor) {
  const auto encode_item = [](int item) { return std::to_string(item); };
  EXPECT_EQ(encode_page("a", Page<int>{}, encode_item), R"({"a":[],"next":null})");
  EXPECT_EQ(encode_page("a", Page<int>{{1, 2}, "b\"c"}, encode_item), R"({"a":[1,2],"next":"b\"c"})");
}

TEST(Responses, CountFieldOrderIsStable) {
  SliceStateCounts counts;
  counts.add(SliceState::kReady, 2);
  counts.add(SliceState::kBroken, 1);
  EXPECT_EQ(encode_counts(counts, 4),
            R"({"total":3,"intact":2,"ready":2,"in_use":0,"draining":0,"uncertain":0,"broken":1,"ready_or_mine":6})");
  EXPECT_EQ(encode_counts_by_type(counts, {{"v4", counts}}),
            R"({"broken":1,"draining":0,"in_use":0,"intact":2,"ready":2,"total":3,"types":{"v4":)"
            R"({"broken":1,"draining":0,"in_use":0,"intact":2,"ready":2,"total":3,"uncertain":0}},"uncertain":0})");
}

TEST(Responses, ReportResponseOmitsDefaultOptionalFields) {
  EXPECT_EQ(encode_report_response({500ms}), R"({"interval_ms":500,"metrics":true})");
  EXPECT_EQ(encode_report_response({500ms, true, false, 4}),
            R"({"interval_ms":500,"metrics":false,"forgotten":true,"chips_per_host":4})");
}

}  // namespace
}  // namespace slicewatch
