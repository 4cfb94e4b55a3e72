#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "util/time.h"

namespace slicewatch {

// An error that the NVIDIA driver logged.
struct Xid {
  std::string slot;
  int code = 0;
  bool is_marked_fatal = false;  // NVLink 5 messages contain "Fatal" or "Nonfatal"
  Time log_time;

  bool operator==(const Xid&) const = default;
};

struct KernelLogFacts {
  std::map<std::string, Xid> xids;  // the latest Xid since boot for each combination of slot, code and is_marked_fatal
  std::int64_t last_sequence = -1;  // the log sequence number of the newest Xid
  std::string error;

  bool operator==(const KernelLogFacts&) const = default;
};

}  // namespace slicewatch
