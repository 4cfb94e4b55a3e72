#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "agent/report/host_settings.h"
#include "probes/gce/metadata_facts.h"
#include "probes/kernel/kernel_log_facts.h"
#include "probes/marks/mark_facts.h"
#include "probes/nvidia/nvml_facts.h"
#include "probes/pci/device_facts.h"
#include "probes/process/holder_facts.h"
#include "probes/system/system_facts.h"

namespace slicewatch {

// State that persists across reboots, because it cannot be detected on a host with failed hardware.
struct PersistentHostState {
  std::string host_id;                             // the state is ignored under any other id, such as that of a clone
  std::map<std::string, std::string> chip_models;  // by address: the largest set of non-TPU chips detected so far
  std::string domain;                              // the last NVLink domain
  int min_chip_count = 0;  // the maximum chip count that the registry has recorded, in case `chip_models` was lost

  bool operator==(const PersistentHostState&) const = default;
};

// The input of assess_host: the settings and the latest result of each probe.
struct Facts {
  HostSettings settings;
  Variables environment;
  MachineIdentity machine;  // read once, so that the host id does not change while the agent runs
  SystemFacts system;
  MetadataFacts metadata;
  // Long-polled metadata keys. If set, they are more recent than `metadata`.
  std::optional<std::string> preempted;
  std::optional<std::string> maintenance_event;
  std::optional<UpcomingMaintenance> upcoming_maintenance;
  DeviceFacts devices;
  HolderFacts holders;
  NvmlFacts nvml;
  KernelLogFacts kernel_log;
  MarkFacts marks;
  PersistentHostState host_state;
  std::set<std::string> stalled_threads;  // probe threads past their deadline, whose results are stale
};

inline constexpr const char* kDeviceThreadName = "devices";

}  // namespace slicewatch
