#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/report/diagnostics.h"
#include "agent/report/facts.h"
#include "model/generations.h"

namespace slicewatch {

// The accelerators of a GCE machine type such as "ct6e-standard-4t" or "a3-highgpu-8g".
struct MachineType {
  std::string name;
  const Generation* generation = nullptr;
  int chip_count = 0;
  bool is_single_host_only = false;
};

// A pair of libtpu bounds from one source, which is accepted or rejected as a unit.
struct DeclaredBounds {
  std::string source;
  std::string hosts;
  std::string chips_per_host;
};

// The values in the settings, the environment and the metadata that describe this host's slice. Only
// collect_declarations depends on the platform-specific names of these values.
struct Declarations {
  SliceSettings settings;
  SourcedValues pod_type;
  SourcedValues generation;
  SourcedValues topology;
  SourcedValues worker_id;
  SourcedValues container_name;
  SourcedValues tpu_vm_name;
  SourcedValues group_name;
  SourcedValues container_peers;
  SourcedValues metadata_peers;
  std::vector<DeclaredBounds> bounds;
  std::optional<MachineType> machine;
  std::string location;  // "project/zone"; either part may be missing
  std::string cluster;
  bool is_gke_node = false;  // the agent runs on the node, where no worker id is available
  bool has_dynamic_slices = false;
};

Declarations collect_declarations(const Facts& facts);

}  // namespace slicewatch
