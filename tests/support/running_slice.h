#pragma once

#include "tests/support/checks.h"
#include "tests/support/services.h"

namespace slicewatch {

// One host of the two-host TPU VM "a", with a mock metadata server and a running agent.
struct TpuVmHost {
  TpuVmHost(const TestRegistry& registry, int worker_id, int clock_factor = 1)
      : metadata(make_tpu_vm_metadata("a", worker_id)),
        agent(host.add_tpus("v4", 4).use_metadata(metadata).use_fast_clock(clock_factor), registry) {}

  MetadataServer metadata;
  MockHost host;
  TestAgent agent;
};

// A registry with the default timeouts, in which the slice "a" is ready.
class RunningSlice : public testing::Test {
 protected:
  explicit RunningSlice(int clock_factor = 1)
      : first_host(registry, 0, clock_factor), second_host(registry, 1, clock_factor) {}
  void SetUp() override { ASSERT_WITHIN_TIMEOUT(registry.describe_verdict("a"), "ready"); }

  TestRegistry registry{Arguments{}};
  TpuVmHost first_host;
  TpuVmHost second_host;
};

// Accelerates the agents' clocks, for tests that wait for probe periods.
class FastRunningSlice : public RunningSlice {
 protected:
  FastRunningSlice() : RunningSlice(kFastClockFactor) {}
};

}  // namespace slicewatch
