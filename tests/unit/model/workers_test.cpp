#include "protocol/json_builder.h"
#include "protocol/reservation_json.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"

namespace slicewatch {
namespace {

Json encode_job_layout(const SliceShape& shape, int slice_count, std::optional<int> chips_per_worker,
                       std::string_view address_prefix = "h") {
  Reservation reservation;
  reservation.spec.requirements.chips_per_worker = chips_per_worker;
  for (int host_index = 0; host_index < slice_count * shape.host_count; ++host_index) {
    if (host_index % shape.host_count == 0) reservation.slices.push_back({.shape = shape});
    reservation.slices.back().hosts.push_back({.address = fmt::format("{}{}", address_prefix, host_index)});
  }
  return parse_json(encode_reservation(
      {std::make_shared<Reservation>(reservation), std::vector<SliceCondition>(slice_count)}, false, {}));
}

TEST(Workers, MultisliceJobSetsJaxAndTorchVariables) {
  EXPECT_EQ(encode_job_layout(kTwoHostV4, 2, std::nullopt)["workers"][3]["env"],
            Json({{"JAX_COORDINATOR_ADDRESS", "h0:8482"},
                  {"JAX_NUM_PROCESSES", "4"},
                  {"JAX_PROCESS_ID", "3"},
                  {"MEGASCALE_COORDINATOR_ADDRESS", "h0"},
                  {"MEGASCALE_PORT", "8081"},
                  {"MEGASCALE_NUM_SLICES", "2"},
                  {"MEGASCALE_SLICE_ID", "1"},
                  {"TPU_WORKER_ID", "1"},
                  {"TPU_WORKER_HOSTNAMES", "h2,h3"},
                  {"MASTER_ADDR", "h0"},
                  {"MASTER_PORT", "29500"},
                  {"WORLD_SIZE", "4"},
                  {"RANK", "3"},
                  {"LOCAL_RANK", "0"},
                  {"LOCAL_WORLD_SIZE", "1"},
                  {"NNODES", "4"},
                  {"NODE_RANK", "3"}}));
}

TEST(Workers, SplitTpuHostSetsVisibleChipsAndProcessBounds) {
  const Json worker = encode_job_layout(kTwoHostV4, 1, 2)["workers"][3];
  EXPECT_EQ(worker["worker_id"], 1);
  EXPECT_EQ(worker["env"]["TPU_VISIBLE_CHIPS"], "2,3");
  EXPECT_EQ(worker["env"]["CLOUD_TPU_TASK_ID"], "3");
  EXPECT_EQ(worker["env"]["TPU_PROCESS_ADDRESSES"], "h0:8471,h0:8472,h1:8471,h1:8472");
  EXPECT_EQ(worker["env"]["TPU_CHIPS_PER_PROCESS_BOUNDS"], "1,2,1");
  EXPECT_EQ(worker["env"]["TPU_PROCESS_BOUNDS"], "2,1,2");
}

TEST(Workers, GpuJobOmitsTpuVariablesAndBracketsIpv6Addresses) {
  const Json env = encode_job_layout(kThreeHostRack, 1, 1, "2001:db8::")["workers"][6]["env"];
  EXPECT_EQ(env["JAX_COORDINATOR_ADDRESS"], "[2001:db8::0]:8482");
  EXPECT_EQ(env["LOCAL_RANK"], "2");
  EXPECT_EQ(env["NODE_RANK"], "1");
  EXPECT_EQ(env["WORLD_SIZE"], "12");
  EXPECT_THAT(env.dump(), AllOf(Not(HasSubstr("TPU")), Not(HasSubstr("MEGASCALE"))));
}

TEST(Workers, LargeSliceResponseDoesNotRepeatHostsPerWorker) {
  const Json response = encode_job_layout({"v5p-16384", "16x16x32", 2048, 4, true}, 1, std::nullopt);
  EXPECT_EQ(response["worker_env_complete"], false);
  EXPECT_LT(response.dump().size(), 2048 * 400);
  EXPECT_THAT(response["slices"][0]["env"]["TPU_WORKER_HOSTNAMES"].get<std::string>(), testing::EndsWith(",h2047"));
}

}  // namespace
}  // namespace slicewatch
