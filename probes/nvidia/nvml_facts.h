#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/report.h"
#include "probes/nvidia/nvml_status_facts.h"

namespace slicewatch {

// The NVIDIA driver's data for one GPU. A field that the GPU or the driver does not support keeps its default.
struct GpuReading {
  std::string name;
  std::string uuid;
  int minor = -1;                     // N in /dev/nvidiaN
  bool is_unknown_to_driver = false;  // missing from /proc/driver/nvidia/gpus
  bool is_excluded = false;
  bool is_current = false;  // NVML returned this reading in the latest run
  int handle_error = 0;     // the NVML result of the handle lookup
  int query_error = 0;      // the most severe NVML result of the other queries
  std::int64_t memory_bytes = 0;
  bool is_mig_enabled = false;
  int process_count = -1;  // processes with a compute context; -1 if unknown
  std::vector<Holder> holders;
  std::int64_t uncorrected_ecc_count = 0;
  bool has_remap_failure = false;
  int recovery_action = 0;
  int active_nvlink_count = -1;
  int fabric_state = 0;
  int fabric_status = 0;
  int fabric_health_summary = 0;
  unsigned fabric_health_mask = 0;
  std::string domain;  // "UUID.clique"; empty for the all-zero UUID that single hosts report

  bool operator==(const GpuReading&) const = default;
};

struct NvmlFacts {
  std::map<std::string, GpuReading> gpus;  // by PCI address
  std::string error;                       // set if NVML is unavailable
  bool is_stalled = false;

  bool operator==(const NvmlFacts&) const = default;
};

// Returns true if `result` indicates a hardware failure, as opposed to a failed query.
constexpr bool is_fatal_nvml_result(int result) {
  return result == nvml::kInsufficientPower || result == nvml::kIrqIssue || result == nvml::kGpuIsLost ||
         result == nvml::kResetRequired;
}

inline std::string format_nvml_result(int result) {
  const std::map<int, std::string_view> descriptions{
      {nvml::kNoPermission, "no permission"},
      {nvml::kNotFound, "not found"},
      {nvml::kInsufficientPower, "a power cable is loose"},
      {nvml::kDriverNotLoaded, "the driver is not loaded"},
      {nvml::kIrqIssue, "interrupts do not work"},
      {nvml::kFunctionNotFound, "a function is missing"},
      {nvml::kGpuIsLost, "the GPU is lost"},
      {nvml::kResetRequired, "the GPU needs a reset"},
      {nvml::kBlockedByOs, "blocked by the operating system"},
      {nvml::kDriverMismatch, "the library and the driver differ in version"}};
  return descriptions.contains(result) ? fmt::format("NVML error {}: {}", result, descriptions.at(result))
                                       : fmt::format("NVML error {}", result);
}

}  // namespace slicewatch
