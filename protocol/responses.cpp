#include "protocol/responses.h"

#include <algorithm>
#include <ranges>

#include "protocol/json_builder.h"
#include "protocol/report_json.h"
#include "util/time.h"

namespace slicewatch {
namespace {

void add_member(JsonWriter& json, const HostView& host) {
  json.add_field("host_id", host.report->host_id).add_field("hostname", host.report->hostname);
  json.add_field("address", host.report->address).add_field("worker_id", host.get_position());
  json.add_field("state", to_string(host.state));
}

void add_reason(JsonWriter& json, const Reason& reason, WallOffset clock) {
  json.add_field("code", to_string(reason.code)).add_field("worker_id", reason.worker_id);
  json.add_key("host_id").add_string_or_null(reason.host_id);
  json.add_field("since", format_rfc3339(clock.to_wall(reason.since))).add_field("message", reason.message);
}

// Returns one character per worker position, for its most severe reason. Clients draw a large slice from this string
// without listing its hosts.
std::string format_grid(const Verdict& verdict) {
  // Indexed by ReasonCode. A reason that applies to the entire slice has no position.
  constexpr std::string_view kSymbols = "dxxxxx_??mm.bb";
  static_assert(kSymbols.size() == get_enum_names(ReasonCode{}).size());
  const std::size_t host_count = verdict.shape.host_count;
  std::string grid(verdict.shape.is_ranked ? host_count : std::min(host_count, verdict.hosts.size()), '.');
  grid.resize(host_count, '_');
  const auto get_host_id = [](const HostView& host) -> const std::string& { return host.report->host_id; };
  for (const Reason& reason : verdict.reasons) {
    std::size_t position = reason.worker_id.value_or(host_count);
    if (!verdict.shape.is_ranked && !reason.host_id.empty())
      position = std::ranges::lower_bound(verdict.hosts, reason.host_id, {}, get_host_id) - verdict.hosts.begin();
    if (position < host_count && grid[position] == '.') grid[position] = kSymbols[std::to_underlying(reason.code)];
  }
  return grid;
}

void add_verdict(JsonWriter& json, const Verdict& verdict, bool brief, WallOffset clock) {
  json.add_field("id", verdict.id).add_field("name", verdict.name).add_field("scope", verdict.scope);
  add_shape(json, verdict.shape, "expected_hosts");
  json.add_field("alive_hosts", std::ranges::count(verdict.hosts, HostState::kAlive, &HostView::state));
  json.add_field("simulated", verdict.is_simulated()).add_field("state", to_string(verdict.state));
  json.add_field("intact", is_intact(verdict.state)).add_field("ready", verdict.state == SliceState::kReady);
  json.add_field("since", format_rfc3339(clock.to_wall(verdict.since)));
  json.add_field("reason_count", verdict.reasons.size());
  const auto reasons = verdict.reasons | std::views::take(brief ? 1 : std::ssize(verdict.reasons));
  json.add_key("reasons").add_objects(reasons, [&](const Reason& reason) { add_reason(json, reason, clock); });
  json.add_field("summary", verdict.format_summary()).add_field("grid", format_grid(verdict));
  if (!brief) json.add_key("hosts").add_objects(verdict.hosts, [&](const HostView& host) { add_member(json, host); });
}

}  // namespace

Json cordon_to_json(const Cordon& cordon, WallOffset clock) {
  return {{"name", cordon.name},
          {"reason", cordon.reason},
          {"by", cordon.created_by},
          {"since", format_rfc3339(clock.to_wall(cordon.since))}};
}

std::string encode_verdict(const Verdict& verdict, bool brief, WallOffset clock) {
  return encode_object([&](JsonWriter& json) { add_verdict(json, verdict, brief, clock); });
}

std::string encode_slices(const Page<std::shared_ptr<const Verdict>>& page, bool brief, WallOffset clock) {
  return encode_page("slices", page, [&](const auto& verdict) { return encode_verdict(*verdict, brief, clock); });
}

std::string encode_host(const HostView& host, WallOffset clock) {
  return encode_object([&](JsonWriter& json) {
    add_report(json, *host.report, true);
    json.add_field("state", to_string(host.state));
    json.add_field("last_heard", format_rfc3339(clock.to_wall(host.last_heartbeat_time)));
    if (!host.assignment) return;
    json.add_key("reservation").add_string_or_null(host.assignment->reservation);
    if (const SharedCordon& cordon = host.assignment->cordon)
      json.add_key("cordon").add_document(cordon_to_json(*cordon, clock));
  });
}

std::string encode_hosts(const Page<HostView>& page, WallOffset clock) {
  return encode_page("hosts", page, [&](const HostView& host) { return encode_host(host, clock); });
}

std::array<std::pair<const char*, int>, 7> get_count_fields(const SliceStateCounts& counts) {
  return {{{"total", counts.count_all()},
           {"intact", counts.count_intact()},
           {"ready", counts.get_count(SliceState::kReady)},
           {"in_use", counts.get_count(SliceState::kInUse)},
           {"draining", counts.get_count(SliceState::kDraining)},
           {"uncertain", counts.get_count(SliceState::kUncertain)},
           {"broken", counts.get_count(SliceState::kBroken)}}};
}

// Uses JsonWriter because schedulers poll this response frequently.
std::string encode_counts(const SliceStateCounts& counts, std::optional<int> caller_slice_count) {
  return encode_object([&](JsonWriter& json) {
    for (const auto& [key, count] : get_count_fields(counts)) json.add_field(key, count);
    if (caller_slice_count) json.add_field("ready_or_mine", counts.get_count(SliceState::kReady) + *caller_slice_count);
  });
}

std::string encode_report_response(const ReportResponse& response) {
  return encode_object([&](JsonWriter& json) {
    json.add_field("interval_ms", response.interval.count()).add_field("metrics", response.metrics_enabled);
    if (response.forgotten) json.add_field("forgotten", true);
    if (response.chips_per_host > 0) json.add_field("chips_per_host", response.chips_per_host);
  });
}

ReportResponse decode_report_response(std::string_view text) {
  const Json document = parse_json(text);
  const JsonField field(document);
  const auto forgotten = field.find("forgotten");
  const auto metrics = field.find("metrics");
  const auto chips = field.find("chips_per_host");
  return {Millis(field.at("interval_ms").get_int64(kMinInterval.count(), kMaxInterval.count())),
          forgotten && forgotten->get_bool(), !metrics || metrics->get_bool(),
          chips ? chips->get_int(0, kMaxChipsPerHost) : 0};
}

}  // namespace slicewatch
