#pragma once

#include "client/api_result.h"
#include "client/api_types.h"

namespace slicewatch {

// The hosts and environments of a held reservation. Every value is safe to pass to a shell unquoted.
struct LaunchPlan {
  std::vector<std::string> addresses;  // one per host, in rank order
  JobEnvironment environment;          // common to all workers
  std::string workers_file;            // one line per worker: its address, then NAME=VALUE for each variable
};

// Throws RegistryError if `reservation` has an address or variable that is not safe in a shell.
LaunchPlan make_launch_plan(const ReservationInfo& reservation);

}  // namespace slicewatch
