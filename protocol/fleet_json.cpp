#include "protocol/fleet_json.h"

#include <ranges>

#include "model/reservation.h"
#include "protocol/capacity_metrics.h"
#include "protocol/json_builder.h"
#include "protocol/json_writer.h"
#include "protocol/responses.h"

namespace slicewatch {
namespace {

// Unlike `resources_to_json`, includes amounts of 0 and rounds CPUs down.
Json totals_to_json(const Resources& totals, std::span<const Resource> resources = kResources) {
  Json object = Json::object();
  for (const Resource resource : resources) object[to_string(resource)] = get_api_amount(totals, resource);
  return object;
}

Json amounts_to_json(const Capacity::Amounts& amounts) {
  Json object = totals_to_json(amounts.total);
  object.update({{"hosts", amounts.host_count},
                 {"busy", totals_to_json(amounts.busy, kChipResources)},
                 {"reserved", totals_to_json(amounts.reserved)}});
  return object;
}

void add_target(JsonWriter& json, const HostView& host, int port) {
  const Report& report = *host.report;
  // Two keys can map to the same label name. The last value replaces earlier values.
  std::vector<std::pair<std::string, std::string_view>> labels;
  const auto add_label = [&](std::string_view prefix, std::string_view key, std::string_view value) {
    std::string name = std::string("__meta_slicewatch_").append(prefix).append(key);
    std::ranges::replace_if(name, [](char c) { return !is_alnum(c); }, '_');
    std::erase_if(labels, [&](const auto& label) { return label.first == name; });
    labels.emplace_back(std::move(name), value);
  };
  for (const auto& [key, value] : report.labels)
    key.starts_with("slicewatch/") ? add_label("", get_last_segment(key, '/'), value) : add_label("label_", key, value);
  add_label("", "host_id", report.host_id);
  add_label("", "hostname", report.hostname);
  add_label("", "state", to_string(host.state));
  const std::string slice = report.slice ? make_slice_id(*report.slice) : "";
  if (report.slice) add_label("", "slice", slice);
  json.add_key("targets").add_values(std::array{format_host_port(get_host_address(report), port)});
  json.add_key("labels").add_map(labels);
}

}  // namespace

std::string encode_capacity(const Capacity::Groups& groups) {
  Capacity::Amounts total;
  Json group_array = to_json_array(groups, [&](const auto& entry) {
    total += entry.second;
    Json group = amounts_to_json(entry.second);
    group.update({{"subcluster", entry.first.first}, {"model", entry.first.second}});
    return group;
  });
  Json response = amounts_to_json(total);
  response["groups"] = std::move(group_array);
  return dump_json(response);
}

std::string encode_counts_by_type(const SliceStateCounts& total,
                                  const std::map<std::string, SliceStateCounts>& by_type) {
  Json response = get_count_fields(total) | std::ranges::to<Json::object_t>();
  Json& types = response["types"] = Json::object();
  for (const auto& [type, counts] : by_type) types[type] = get_count_fields(counts) | std::ranges::to<Json::object_t>();
  return dump_json(response);
}

std::string encode_targets(std::span<const HostView> hosts, int port) {
  JsonWriter json;
  return json.add_objects(hosts, [&](const HostView& host) { add_target(json, host, port); }).take_text();
}

}  // namespace slicewatch
