#pragma once

// Responses that aggregate the fleet.

#include <span>

#include "model/capacity.h"
#include "model/slice_state_counts.h"

namespace slicewatch {

std::string encode_capacity(const Capacity::Groups& groups);
std::string encode_counts_by_type(const SliceStateCounts& total,
                                  const std::map<std::string, SliceStateCounts>& by_type);
// Returns the targets in Prometheus's HTTP service discovery format.
std::string encode_targets(std::span<const HostView> hosts, int port);

}  // namespace slicewatch
