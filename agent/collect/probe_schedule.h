#pragma once

#include "agent/collect/fact_store.h"
#include "os/files.h"
#include "util/histogram.h"

namespace slicewatch {

struct ProbeSettings {
  Path state_dir;
  HostSettings host;
};

// Starts the agent's probes and returns their store. `observe_run` receives a thread's name and each run's duration.
std::shared_ptr<FactStore> start_probes(const ProbeSettings& settings,
                                        std::function<void(const std::string&, Seconds)> observe_run);

// Returns the first assessment within 10 s: a probe that has not finished by then is reported as stalled.
SharedAssessment run_probes_once(const ProbeSettings& settings);

}  // namespace slicewatch
