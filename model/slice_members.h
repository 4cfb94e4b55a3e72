#pragma once

#include <vector>

#include "model/verdict.h"

namespace slicewatch {

// The effective hosts and shape of a slice.
struct SliceMembers {
  SliceShape shape;
  std::vector<HostView> hosts;  // by position, then host id
};

// Chooses the shape that most live hosts report. Omits a dead host whose position is occupied or no longer exists, so
// that a recreated slice recovers automatically, even with another shape.
SliceMembers resolve_members(std::vector<HostView> hosts);

// A `reported` shape without a topology is compatible with any topology.
bool is_compatible_shape(const SliceShape& reported, const SliceShape& expected);

}  // namespace slicewatch
