#include "agent/collect/metadata_probes.h"

#include "protocol/json_builder.h"
#include "util/time.h"

namespace slicewatch {
namespace {

constexpr Millis kMetadataTimeout{5000};
// Applies if saved values exist, so that heartbeats resume after a restart before the host becomes silent.
constexpr Millis kMetadataTimeoutAfterRestart{300};

}  // namespace

UpcomingMaintenance parse_upcoming_maintenance(std::string_view text) {
  if (!text.contains('{')) return {};
  UpcomingMaintenance maintenance{.is_announced = true};
  try {
    const Json document = parse_json(text.substr(text.find('{')));
    if (document.empty() || document.contains("error")) return {};
    // Google documents the object with both snake_case and camelCase keys.
    const auto get_field = [&](const char* snake_case_key, const char* camel_case_key) {
      return JsonField(document).get_string_or_empty(document.contains(snake_case_key) ? snake_case_key
                                                                                       : camel_case_key);
    };
    maintenance.is_ongoing = get_field("maintenance_status", "maintenanceStatus") == "ONGOING";
    if (const std::string start = get_field("window_start_time", "windowStartTime"); !start.empty())
      maintenance.window_start = parse_rfc3339(start);
    if (const std::string end = get_field("window_end_time", "windowEndTime"); !end.empty())
      maintenance.window_end = parse_rfc3339(end);
  } catch (const InputError& error) {
    maintenance.error = error.what();
  }
  return maintenance;
}

void MetadataProbe::read(const Input& /*input*/, const Publish& publish) {
  const bool is_restart = std::exchange(is_first_read_, false) && !state_.empty();
  MetadataFacts facts = client_.read_all_keys(is_restart ? kMetadataTimeoutAfterRestart : kMetadataTimeout);
  failure_count_ = facts.error.empty() ? 0 : std::min(failure_count_ + 1, 100);
  if (failure_count_ == 0) state_ = std::move(facts.values);
  publish({state_, facts.error, parse_upcoming_maintenance(get_value_or_empty(state_, kUpcomingMaintenanceKey))});
}

Millis MetadataProbe::get_next_delay(Millis period) {
  return failure_count_ > 0 ? compute_backoff(failure_count_, std::chrono::seconds(2)) : period;
}

}  // namespace slicewatch
