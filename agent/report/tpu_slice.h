#pragma once

#include <optional>

#include "agent/report/declarations.h"

namespace slicewatch {

// The TPU generation that is detected or declared. It can be known even if the slice is unknown.
struct TpuHardware {
  std::string family;  // "v5p", or "tpu" for an unknown generation
  std::optional<AcceleratorType> declared_type;
};

// Returns nullopt if this is not a TPU host.
std::optional<TpuHardware> identify_tpus(const Declarations& declarations, const std::vector<Chip>& chips,
                                         ReportDiagnostics& diagnostics);

// Derives the size only from declared values, never from the detected chips. `peer_count` is the length of the peer
// list, or 0. The result is unranked. If it returns nullopt, it adds a problem that names the cause.
std::optional<SliceShape> derive_tpu_shape(const Declarations& declarations, const TpuHardware& hardware,
                                           int peer_count, ReportDiagnostics& diagnostics);

// Derives the TPU slice and the worker id of the host in `report`. For each key, the order of precedence is settings,
// environment, metadata. If it returns nullopt, it adds a problem that names the missing value.
std::optional<Membership> derive_tpu_slice(const Declarations& declarations, const TpuHardware& hardware,
                                           const Report& report, ReportDiagnostics& diagnostics);

}  // namespace slicewatch
