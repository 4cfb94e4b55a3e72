#pragma once

#include "agent/report/diagnostics.h"
#include "agent/report/facts.h"

namespace slicewatch {

// The id is stable across restarts and reboots, and differs between clones of one disk image. It is never saved,
// because a saved id would be copied with the image.
SourcedValue derive_host_id(const Facts& facts);

// Combines `secret`, which is copied with a disk image, with `machine`, so that the registry detects clones that have
// the same host id.
std::string derive_host_key(std::string_view secret, const MachineIdentity& machine);

// Returns true on GCE until the metadata server has provided the instance id. A report under the provisional id would
// leave a duplicate, dead host in the registry.
bool is_host_id_provisional(const Facts& facts);

}  // namespace slicewatch
