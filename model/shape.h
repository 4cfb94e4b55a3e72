#pragma once

#include <optional>
#include <vector>

#include "model/accelerator_type.h"
#include "model/topology.h"

namespace slicewatch {

// Returns the topologies with `chip_count` chips that Google offers, the default first.
std::vector<Topology> list_topologies(const Generation& generation, int chip_count);
// Drops the third axis of a topology such as "4x4x1" if `generation` has a 2D interconnect.
Topology to_native_topology(const Generation& generation, Topology topology);

// These functions throw InputError if the generation table lacks a required value or the size is invalid.
int count_pod_type_chips(const Generation& generation, int pod_type_size);
AcceleratorType make_pod_type(const Generation& generation, int chip_count);
// Uses `type.size` or `topology`, which must agree if both are set.
int count_chips(const Generation& generation, const AcceleratorType& type, const std::optional<Topology>& topology);
int get_default_chips_per_host(const Generation& generation, int chip_count);

struct ShapeRequest {
  AcceleratorType type;
  std::optional<Topology> topology;
  std::optional<int> chips_per_host;
  std::optional<int> chips_per_worker;  // defaults to all chips of a host
  std::optional<int> worker_count;
};

struct Shape {
  AcceleratorType pod_type;
  std::optional<Topology> topology;
  bool has_known_topology = false;
  int chip_count = 0;
  int chips_per_host = 0;
  int host_count = 0;
  int workers_per_slice = 0;
  std::optional<int> required_slice_count;  // set only if the request has `worker_count`
};

// Also resolves shapes that no provider offers. The numbers in `request` must be positive. Throws an InputError that
// lists the valid values.
Shape resolve_shape(const ShapeRequest& request);

}  // namespace slicewatch
