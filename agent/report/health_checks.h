#pragma once

#include <array>
#include <vector>

#include "agent/report/chips.h"
#include "agent/report/diagnostics.h"
#include "agent/report/facts.h"

namespace slicewatch {

// The input and the outputs of a health check.
struct HealthCheckContext {
  const Facts& facts;
  std::vector<DetectedChip>& chips;  // become the report's chips after all checks
  Report& report;
  PersistentHostState& host_state;
  ReportDiagnostics& diagnostics;
};

// Sets the use of non-NVIDIA chips from the processes that have their device nodes open.
void check_holders(const HealthCheckContext& context);
// Sets the model, health and use of NVIDIA GPUs from their NVML readings.
void check_nvidia_gpus(const HealthCheckContext& context);
// Sets `host_state.domain` if the GPUs agree on an NVLink domain. A GPU outside its host's domain gets unknown health.
void check_nvlink_domain(const HealthCheckContext& context);
// A fatal Xid fails its GPU until a reboot or a later "repaired" mark. Other Xids are only added to the chip's info.
void check_xids(const HealthCheckContext& context);
// Sets the report's maintenance state and window from the metadata.
void check_maintenance(const HealthCheckContext& context);
// Applies mark files to the chips, and adds the marks of the entire host to the report.
void check_marks(const HealthCheckContext& context);

// Pure functions, called in this order. Among findings of equal severity, the first determines a chip's `detail`.
inline constexpr std::array kHealthChecks{check_holders, check_nvidia_gpus, check_nvlink_domain,
                                          check_xids,    check_maintenance, check_marks};

}  // namespace slicewatch
