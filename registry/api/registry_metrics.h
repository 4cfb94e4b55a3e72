#pragma once

#include "registry/state/registry_state.h"

namespace slicewatch {

// Returns only the role, so that a sum over all registries counts nothing twice.
std::string format_standby_metrics();

// Copies the leader's metrics, which must be enabled. The result formats them and may run on another thread.
std::function<std::string()> snapshot_metrics(RegistryState& state, std::size_t stream_count, Time now);

}  // namespace slicewatch
