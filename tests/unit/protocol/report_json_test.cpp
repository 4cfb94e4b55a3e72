#include "protocol/report_json.h"

#include "protocol/json_builder.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"

namespace slicewatch {
namespace {

Json make_report_json(const std::string& pointer, const Json& value) {
  Json document = report_to_json(make_host_report("h", "a", 0));
  document[Json::json_pointer(pointer)] = value;
  return document;
}

std::string capture_decode_error(const std::string& pointer, const Json& value) {
  return capture_error_message([&] { decode_report(make_report_json(pointer, value).dump()); });
}

TEST(ReportJson, DecodingInvertsEncoding) {
  Report report = make_host_report("h", "a \"quoted\" näme", std::nullopt, kThreeHostRack);
  report.chips[0] = {"c", ChipKind::kNpu, Health::kFailed, ChipUse::kBusy, "model", "detail", {{1, "python"}}};
  report.labels = {{"example.com/a", ""}};
  report.problems = {{"code", "message"}};
  report.maintenance = Maintenance::kScheduled;
  EXPECT_EQ(decode_report(encode_report(report)), report);
}

TEST(ReportJson, IgnoresUnknownFieldsAndNormalisesShape) {
  EXPECT_EQ(decode_report(make_report_json("/chips/0/future", {1, 2}).dump()), make_host_report("h", "a", 0));
  EXPECT_EQ(decode_report(make_report_json("/slice/pod_type", "V7X-16").dump()).slice->shape.pod_type, "tpu7x-16");
  EXPECT_EQ(decode_report(make_report_json("/slice/topology", "2X2X2").dump()).slice->shape.topology, "2x2x2");
}

TEST(ReportJson, ErrorNamesTheField) {
  EXPECT_EQ(capture_decode_error("/chips", "four"), "chips: expected an array, found string");
  EXPECT_EQ(capture_decode_error("/chips/2/health", "fine"),
            "chips[2].health: \"fine\" is not one of ok, failed, unknown");
  EXPECT_EQ(capture_decode_error("/chips/1/id", "0000:00:04.0"), "chips: lists \"0000:00:04.0\" twice");
  EXPECT_EQ(capture_decode_error("/chips", std::vector<Json>(257)), "chips: has more than 256 entries");
  EXPECT_EQ(capture_decode_error("/slice/ranked", nullptr), "slice.ranked: is missing");
  EXPECT_EQ(capture_decode_error("/slice/name", std::string(254, 'a')), "slice.name: is longer than 253 bytes");
  EXPECT_EQ(capture_decode_error("/host_id", ""), "host_id: is empty");
  EXPECT_THAT(capture_decode_error("/labels/team", "a b"), StartsWith("labels.team: "));
  EXPECT_THAT(capture_decode_error("/labels/a b", "c"), HasSubstr("not a label key"));
  for (const Json& number : {Json(-1), Json(0.5), Json(1.0), Json(1U << 31U), Json(UINT64_MAX), Json(true)}) {
    EXPECT_THAT(capture_decode_error("/slice/worker_id", number), StartsWith("slice.worker_id: ")) << number;
  }
}

TEST(Json, RejectsMalformedInputDeepNestingAndDuplicateKeys) {
  const auto make_nested_array = [](std::size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(parse_json(make_nested_array(32)).is_array());
  EXPECT_THAT(capture_error_message([&] { parse_json(make_nested_array(33)); }), HasSubstr("nested more than 32"));
  EXPECT_THAT(capture_error_message([] { parse_json(R"({"a": 1, "a": 2})"); }), HasSubstr("duplicate key \"a\""));
  for (const std::string& text : {std::string(), std::string("{"), std::string("{} x"), std::string("\"\xff\""),
                                  std::string("1e999"), std::string("{}\0{}", 5)}) {
    EXPECT_THAT(capture_error_message([&] { parse_json(text); }), StartsWith("malformed JSON")) << text;
  }
}

}  // namespace
}  // namespace slicewatch
