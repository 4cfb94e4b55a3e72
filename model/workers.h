#pragma once

// Maps held slices to the workers of one job, with the environment variables for JAX and torch.distributed.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "model/reservation.h"

namespace slicewatch {

using JobEnvironment = std::map<std::string, std::string>;

struct JobWorker {
  int rank = 0;
  int slice_index = 0;
  int worker_id = 0;  // the position of `host` in its slice
  int local_rank = 0;
  const HeldHost* host = nullptr;
  std::vector<int> chips;  // chip indexes on `host`
  JobEnvironment env;      // excludes the job's and the slice's variables
};

// These functions require a `reservation` that is not queued.
JobEnvironment build_job_environment(const Reservation& reservation);
// Returns the variables common to the workers of one slice. They list every host, so their size grows with the slice.
JobEnvironment build_slice_environment(const Reservation& reservation, std::size_t slice_index);
// Calls `visit` for each worker, in rank order.
void for_each_worker(const Reservation& reservation, const std::function<void(JobWorker)>& visit);

}  // namespace slicewatch
