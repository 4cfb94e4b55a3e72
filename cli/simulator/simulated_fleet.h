#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/report.h"
#include "model/shape.h"

namespace slicewatch {

enum class SimulatedFault : std::uint8_t {
  kBusy,
  kMaintenance,
  kMissingChip,
  kFailedChip,
  kDeadHost,
  kMissingWorker,
  kDuplicateWorker
};
constexpr auto get_enum_names(SimulatedFault /*tag*/) {
  return make_string_array("busy", "maintenance", "missing-chip", "failed-chip", "dead-host", "missing-worker",
                           "duplicate-worker");
}

struct SimulatedFleetSpec {
  std::vector<std::string> slices;  // TYPE[:COUNT]
  std::vector<std::string> faults;  // FAULT[:COUNT]
  std::string prefix = "sim";
};

struct SimulatedSlice {
  Membership membership;  // without a worker id
  AcceleratorType type;
  std::optional<SimulatedFault> fault;  // affects the last worker; kBusy affects all
  int first_host_index = 0;             // fleet-wide; determines the addresses
};

// Throws InputError.
std::vector<SimulatedSlice> plan_simulated_fleet(const SimulatedFleetSpec& spec);

// Returns std::nullopt if the fault makes the worker dead or missing.
std::optional<Report> make_simulated_report(const SimulatedSlice& slice, int worker_id, bool is_fault_active);

}  // namespace slicewatch
