#pragma once

#include <optional>
#include <string>

#include "agent/report/declarations.h"

namespace slicewatch {

// Returns the model ("h100"), the sorted models if they differ ("a100-l4"), or an empty string if there are none.
std::string derive_family(const PersistentHostState& host_state, const Declarations& declarations);

// Derives the slice of a host without TPUs: an NVLink domain, a group from the settings, or the single host. If it
// returns nullopt, it adds a problem that names the missing value.
std::optional<Membership> derive_gpu_slice(const Declarations& declarations, const PersistentHostState& host_state,
                                           const Report& report, ReportDiagnostics& diagnostics);

}  // namespace slicewatch
