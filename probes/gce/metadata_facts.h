#pragma once

#include <optional>
#include <string>

#include "probes/system/variable_facts.h"
#include "util/time.h"

namespace slicewatch {

inline constexpr const char* kAddressKey = "instance/network-interfaces/0/ip";
inline constexpr const char* kPreemptedKey = "instance/preempted";
inline constexpr const char* kMaintenanceEventKey = "instance/maintenance-event";
inline constexpr const char* kUpcomingMaintenanceKey = "instance/upcoming-maintenance";

// The parsed value of kUpcomingMaintenanceKey.
struct UpcomingMaintenance {
  bool is_announced = false;
  bool is_ongoing = false;
  std::optional<WallTime> window_start;
  WallTime window_end = WallTime::max();
  std::string error;  // set if the value is malformed

  bool operator==(const UpcomingMaintenance&) const = default;
};

struct MetadataFacts {
  Variables values;   // by path, such as "instance/zone"; during an outage, the values of the last successful read
  std::string error;  // set if the last read failed
  UpcomingMaintenance upcoming_maintenance;

  bool has_never_responded() const { return values.empty() && !error.empty(); }
  bool operator==(const MetadataFacts&) const = default;
};

}  // namespace slicewatch
