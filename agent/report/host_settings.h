#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/accelerator_type.h"
#include "model/labels.h"
#include "model/limits.h"
#include "model/topology.h"

namespace slicewatch {

// Reserves 16 labels for detected values.
inline constexpr std::size_t kMaxUserLabels = kMaxLabels - 16;

// The [slice] table. Each key overrides the detected value.
struct SliceSettings {
  std::optional<std::string> name;
  std::optional<std::string> scope;
  std::optional<AcceleratorType> pod_type;
  std::optional<Topology> topology;
  std::optional<int> hosts;
  std::optional<int> chips_per_host;
  std::optional<int> worker_id;

  bool operator==(const SliceSettings&) const = default;
};

// The settings that affect the report.
struct HostSettings {
  std::string host_id;
  std::string address;
  std::string subcluster;
  Labels labels;
  SliceSettings slice;
  std::vector<std::filesystem::path> mark_dirs{"/run/slicewatch/marks", "/var/lib/slicewatch/marks"};
  bool use_metadata = true;
  bool container_owns_chips = false;  // no process outside this container can open the chips
  bool check_nvlink = true;
  std::filesystem::path nvml_library;
  // Xid codes that indicate a hardware or firmware failure, as opposed to an application error.
  std::set<int> fatal_xids{48, 62, 64, 74, 79, 95, 119, 120, 140, 143};
  // Monitors that keep AMD and Neuron devices open without using them.
  std::set<std::string> ignored_holders{"amd-smi",    "gpuagent", "neuron-ls", "neuron-monitor",
                                        "neuron-top", "rdcd",     "rocm-smi"};

  bool operator==(const HostSettings&) const = default;
};

}  // namespace slicewatch
