#pragma once

#include <span>

#include "probes/nvidia/nvml_facts.h"

namespace slicewatch {

// Loads NVML and reads each GPU on a separate thread. Calls `publish` with the initialization error, if any, and then
// concurrently with each reading. If NVML is unavailable, a reading has only the data from /proc/driver/nvidia.
// Call it only in a short-lived process: any NVML call can hang indefinitely, and an open handle blocks GPU resets.
void query_nvml(const char* library_path, std::span<char*> addresses, void (*publish)(const NvmlFacts&));

}  // namespace slicewatch
