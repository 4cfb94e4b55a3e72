#pragma once

#include "agent/collect/fact_store.h"
#include "os/files.h"

namespace slicewatch {

// Formats this host's labels as a Node Feature Discovery file. The labels expire, so none remain after the agent stops.
std::string format_feature_file(const Report& report, WallTime now);

// Starts a thread that rewrites `file` after each assessment. The thread is separate because a disk write can block.
void start_feature_file_writer(std::shared_ptr<FactStore> fact_store, Path file);

}  // namespace slicewatch
