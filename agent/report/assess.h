#pragma once

#include <vector>

#include "agent/report/diagnostics.h"
#include "agent/report/facts.h"

namespace slicewatch {

struct Assessment {
  Report report;
  std::vector<ReportDiagnostics::Origin> origins;
  PersistentHostState host_state;  // replaces `Facts::host_state`
  bool is_provisional = false;     // the host id will change, so the report must not be sent
};

// A pure function. For any `facts`, the report is within the registry's limits.
Assessment assess_host(const Facts& facts);

}  // namespace slicewatch
