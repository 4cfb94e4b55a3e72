#include "agent/report/health_checks.h"
#include "util/time.h"

namespace slicewatch {
namespace {

// The advance notice that Google gives before it stops a machine that cannot be migrated.
constexpr std::chrono::hours kImminentMaintenanceLeadTime{1};

Maintenance classify_upcoming_maintenance(const UpcomingMaintenance& upcoming, WallTime now) {
  if (!upcoming.is_announced) return Maintenance::kNone;
  const bool is_window_near = upcoming.error.empty() && upcoming.window_start &&
                              now + kImminentMaintenanceLeadTime >= *upcoming.window_start &&
                              now <= upcoming.window_end;
  return upcoming.is_ongoing || is_window_near ? Maintenance::kImminent : Maintenance::kScheduled;
}

}  // namespace

void check_maintenance(const HealthCheckContext& context) {
  const auto& [facts, chips, report, host_state, diagnostics] = context;
  const MetadataFacts& metadata = facts.metadata;
  // Without metadata, the host may have been preempted, and its slice name may also exist in another zone.
  if (metadata.has_never_responded()) {
    for (DetectedChip& detected : chips)
      mark_health_unknown(detected.chip, "the metadata server has not responded yet");
  }
  const UpcomingMaintenance upcoming = facts.upcoming_maintenance.value_or(metadata.upcoming_maintenance);
  report.maintenance = classify_upcoming_maintenance(upcoming, facts.system.wall_time);
  if (upcoming.window_start) report.maintenance_window = format_rfc3339(*upcoming.window_start);
  if (!upcoming.error.empty()) {
    diagnostics.add_problem("invalid_value", "maintenance is announced, but metadata {} cannot be parsed: {}",
                            kUpcomingMaintenanceKey, upcoming.error);
  }
  const std::string event =
      facts.maintenance_event.value_or(std::string(get_value_or_empty(metadata.values, kMaintenanceEventKey)));
  if (!event.empty() && event != "NONE") report.maintenance = Maintenance::kImminent;
  if (facts.preempted.value_or(std::string(get_value_or_empty(metadata.values, kPreemptedKey))) == "TRUE")
    report.maintenance = Maintenance::kPreempted;
}

}  // namespace slicewatch
