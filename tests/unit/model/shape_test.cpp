#include "model/shape.h"

#include "tests/support/checks.h"
#include "transport/http.h"

namespace slicewatch {
namespace {

Shape parse_test_shape(const char* type, const char* topology = nullptr, ShapeRequest request = {}) {
  request.type = parse_accelerator_type(type);
  if (topology != nullptr) request.topology = parse_topology(topology);
  return resolve_shape(request);
}

std::string format_test_shape(const Shape& shape) {
  return fmt::format("{} {} {}x{}", shape.pod_type.to_string(), shape.topology ? shape.topology->to_string() : "-",
                     shape.host_count, shape.chips_per_host);
}

TEST(Shape, EverySpellingParsesToTheCanonicalName) {
  for (const auto& [spelling, canonical] : Fields{{"v5e", "v5litepod"},
                                                  {"TPU-V5LITEPOD", "v5litepod"},
                                                  {"tpu-v5-lite-podslice", "v5litepod"},
                                                  {"v5lite-8", "v5litepod-8"},
                                                  {" V5E-16 ", "v5litepod-16"},
                                                  {"TPU-V6E", "v6e"},
                                                  {"Trillium", "v6e"},
                                                  {"v7x-16", "tpu7x-16"},
                                                  {"TPU-V7X", "tpu7x"},
                                                  {"tpu7x", "tpu7x"},
                                                  {"tpu-v5p-slice", "v5p"},
                                                  {"tpu_v4_8", "v4-8"},
                                                  {"NVIDIA-H100-8", "h100-8"},
                                                  {"v100-8", "v100-8"},
                                                  {"tpu9z-16", "tpu9z-16"}}) {
    EXPECT_EQ(parse_accelerator_type(spelling).to_string(), canonical);
  }
  EXPECT_TRUE(parse_accelerator_type("tpu9z-16").is_tpu());
  EXPECT_FALSE(parse_accelerator_type("v100-8").is_tpu());
}

TEST(Shape, DefaultTopologiesMatchGoogleDocumentation) {
  for (const char* expected :
       {"v2-8 2x2 1x4", "v3-2048 32x32 256x4", "v4-8 2x2x1 1x4", "v4-64 2x4x4 8x4", "v4-512 4x8x8 64x4",
        "v4-4096 8x16x16 512x4", "v5p-896 4x4x28 112x4", "v5p-12288 16x16x24 1536x4", "v5litepod-1 1x1 1x1",
        "v5litepod-8 2x4 1x8", "v6e-4 2x2 1x4", "v6e-16 4x4 4x4", "tpu7x-2 1x1x1 1x1", "tpu7x-16 2x2x2 2x4",
        "tpu7x-18432 16x24x24 2304x4", "h100-8 - 1x8", "h100-2 - 1x2", "gb200-72 - 18x4", "v2-4 - 1x2"}) {
    EXPECT_EQ(format_test_shape(parse_test_shape(std::string(split(expected, ' ').front()).c_str())), expected);
  }
}

TEST(Shape, TopologyDeterminesPodType) {
  EXPECT_EQ(format_test_shape(parse_test_shape("v5p", "4 X 4 X 16")), "v5p-512 4x4x16 64x4");
  EXPECT_EQ(format_test_shape(parse_test_shape("v6e", "4x4x1")), "v6e-16 4x4 4x4");
  EXPECT_EQ(format_test_shape(parse_test_shape("v6e", "2x4", {.chips_per_host = 4})), "v6e-8 2x4 2x4");
  EXPECT_EQ(format_test_shape(parse_test_shape("v5e-4", nullptr, {.chips_per_host = 8})), "v5litepod-4 2x2 1x4");
}

TEST(Shape, RecognizesOnlyOfferedTopologies) {
  for (const auto& [type, topology] :
       Fields{{"v2", "2x2"}, {"v6e", "2x8"}, {"v5e", "2x8"}, {"v4", "8x4x4"}, {"v5p", "4x4x28"}, {"v7x", "4x4x12"}}) {
    EXPECT_TRUE(parse_test_shape(type.c_str(), topology.c_str()).has_known_topology) << type << topology;
  }
  for (const auto& [type, topology] : Fields{{"v2", "4x8"},
                                             {"v3", "2x8"},
                                             {"v5p", "8x4x4"},
                                             {"v5p", "4x4"},
                                             {"v5p", "24x24x24"},
                                             {"v4", "16x16x20"},
                                             {"v7x", "4x4x260"},
                                             {"v4", "4x2x2"}}) {
    EXPECT_FALSE(parse_test_shape(type.c_str(), topology.c_str()).has_known_topology) << type << topology;
  }
}

TEST(Shape, RequiredSliceCountRoundsUp) {
  EXPECT_EQ(parse_test_shape("v4-16", nullptr, {.worker_count = 5}).required_slice_count, 3);
  EXPECT_EQ(parse_test_shape("v4-8", nullptr, {.chips_per_worker = 1, .worker_count = 8}).required_slice_count, 2);
  EXPECT_EQ(parse_test_shape("v6e-16", nullptr, {.chips_per_worker = 2}).workers_per_slice, 8);
  EXPECT_EQ(parse_test_shape("v4-16").required_slice_count, std::nullopt);
}

TEST(Shape, ErrorsListValidValues) {
  EXPECT_THAT(capture_error_message([] { parse_test_shape("v9-8"); }), HasSubstr("v5litepod, v5p, v6e"));
  EXPECT_THAT(capture_error_message([] { parse_test_shape("v4"); }), HasSubstr("like v4-16"));
  EXPECT_THAT(capture_error_message([] { parse_test_shape("v4-15"); }), HasSubstr("as in v4-16"));
  EXPECT_THAT(capture_error_message([] { parse_test_shape("v4-0"); }), HasSubstr("from 1 to"));
  EXPECT_THAT(capture_error_message([] { parse_test_shape("v4-32", "2x4x4"); }),
              HasSubstr("that topology is v4-64, and v4-32 is 2x2x4"));
  EXPECT_THAT(capture_error_message([] { parse_test_shape("v4", "4x"); }), HasSubstr("like 4x4 or 2x2x4"));
  EXPECT_THAT(capture_error_message([] { parse_test_shape("v4", "65536x65536x2"); }), HasSubstr("over the limit"));
  EXPECT_THAT(capture_error_message([] { parse_test_shape("v4", "64x64x64"); }), HasSubstr("at most 16384"));
  EXPECT_THAT(capture_error_message([] { parse_test_shape("v4-16", nullptr, {.chips_per_host = 3}); }),
              HasSubstr("can be 1, 2, 4, 8"));
  EXPECT_THAT(capture_error_message([] { parse_test_shape("v4-16", nullptr, {.chips_per_worker = 8}); }),
              HasSubstr("can be 1, 2, 4"));
  EXPECT_THAT(capture_error_message([] { parse_test_shape("tpu8t-16"); }), HasSubstr("not published"));
}

}  // namespace
}  // namespace slicewatch
