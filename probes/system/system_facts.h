#pragma once

#include <cstdint>
#include <string>

#include "util/time.h"

namespace slicewatch {

// In both structs, a string is empty if the value is absent or unreadable.
struct SystemFacts {
  std::string hostname;
  std::string address;
  int cpu_count = 0;
  std::int64_t memory_bytes = 0;
  WallTime wall_time;  // at the time of the read

  bool operator==(const SystemFacts&) const = default;
};

struct MachineIdentity {
  std::string machine_id;    // identical on clones of a disk image
  std::string product_uuid;  // from the firmware; readable only by root
  std::string mac_address;   // the lowest address among the built-in network cards
  std::string hostname;
};

}  // namespace slicewatch
