#include "agent/report/health_checks.h"

namespace slicewatch {
namespace {

// Returns the reason why a holder could be missing from `facts.holders`, if any.
std::optional<std::string> find_holder_scan_error(const Facts& facts) {
  if (const auto& process = facts.holders.unreadable_process)
    return fmt::format("cannot read the open files of all processes, starting with {}", process->to_string());
  if (facts.holders.is_in_container && !facts.settings.container_owns_chips)
    return "cannot list the processes outside this container: share the host's PID namespace, or set "
           "container_owns_chips";
  return std::nullopt;
}

void update_chip_use(const Facts& facts, bool is_scan_complete, DetectedChip& detected) {
  Chip& chip = detected.chip;
  for (const std::string& node : detected.nodes) {
    if (const auto entry = facts.holders.by_node.find(node); entry != facts.holders.by_node.end()) {
      chip.holders.append_range(entry->second);
    } else {
      is_scan_complete = false;
    }
  }
  // Only one process can open a TPU, so even a monitor blocks a job.
  if (chip.kind != ChipKind::kTpu)
    std::erase_if(chip.holders,
                  [&](const Holder& holder) { return facts.settings.ignored_holders.contains(holder.name); });
  if (!chip.holders.empty()) {
    chip.use = ChipUse::kBusy;
  } else if (is_scan_complete) {
    chip.use = ChipUse::kIdle;
  }
}

}  // namespace

void check_holders(const HealthCheckContext& context) {
  const auto scan_error = find_holder_scan_error(context.facts);
  if (scan_error) context.diagnostics.add_problem("holders_unreadable", "{}", *scan_error);
  for (DetectedChip& detected : context.chips) {
    if (context.facts.stalled_threads.contains(kDeviceThreadName)) {
      mark_health_unknown(detected.chip, "probe stalled");
    } else if (!detected.is_nvidia()) {
      update_chip_use(context.facts, !scan_error, detected);
    }
  }
}

}  // namespace slicewatch
