#include <algorithm>

#include "agent/report/health_checks.h"

namespace slicewatch {
namespace {

// `gpu` is null if the GPU is no longer on the bus.
bool is_repaired(const Xid& xid, const DetectedChip* gpu, const MarkFacts& marks) {
  return std::ranges::any_of(marks.files, [&](const MarkFile& file) {
    const bool applies_to_gpu =
        file.chip.empty() || parse_pci_slot(file.chip) == xid.slot || (gpu != nullptr && gpu->matches_name(file.chip));
    return file.mark.state == MarkState::kRepaired && applies_to_gpu && file.write_time > xid.log_time;
  });
}

}  // namespace

void check_xids(const HealthCheckContext& context) {
  const auto& [facts, chips, report, host_state, diagnostics] = context;
  if (!facts.kernel_log.error.empty()) diagnostics.add_problem("kernel_log_unreadable", "{}", facts.kernel_log.error);
  std::map<DetectedChip*, std::set<int>> codes_by_gpu;
  for (const auto& [key, xid] : facts.kernel_log.xids) {
    DetectedChip* gpu = find_chip(chips, xid.slot);
    if (gpu != nullptr) codes_by_gpu[gpu].insert(xid.code);
    const bool is_fatal = xid.is_marked_fatal || facts.settings.fatal_xids.contains(xid.code);
    if (!is_fatal || is_repaired(xid, gpu, facts.marks)) continue;
    if (gpu != nullptr) mark_failed(gpu->chip, fmt::format("Xid {}", xid.code));
    diagnostics.add_problem("xid", "the driver logged Xid {} for {}{}", xid.code, xid.slot,
                            gpu != nullptr ? "" : ", which is no longer on the bus");
  }
  for (const auto& [gpu, codes] : codes_by_gpu)
    gpu->chip.info.set("xids", truncate_text(fmt::to_string(fmt::join(codes, ",")), kMaxNameBytes));
}

}  // namespace slicewatch
