#include "protocol/report_json.h"

#include <algorithm>

#include "model/accelerator_type.h"
#include "model/topology.h"
#include "protocol/json_builder.h"

namespace slicewatch {
namespace {

void add_chip(JsonWriter& json, const Chip& chip) {
  json.add_field("id", chip.id).add_field("kind", to_string(chip.kind)).add_field("model", chip.model);
  json.add_field("health", to_string(chip.health)).add_field("use", to_string(chip.use));
  if (!chip.detail.empty()) json.add_field("detail", chip.detail);
  const auto add_holder = [&](const Holder& holder) {
    json.add_field("pid", holder.pid).add_field("name", holder.name);
  };
  if (!chip.holders.empty()) json.add_key("holders").add_objects(chip.holders, add_holder);
  if (chip.info.empty()) return;
  json.add_key("info").add_object([&] {
    for (const auto& entry : chip.info.get_entries())
      std::visit([&](const auto& value) { json.add_field(entry.first, value); }, entry.second);
  });
}

void add_membership(JsonWriter& json, const Membership& slice, bool include_id) {
  if (include_id) json.add_field("id", make_slice_id(slice));
  json.add_field("name", slice.name).add_field("scope", slice.scope).add_field("worker_id", slice.worker_id);
  add_shape(json, slice.shape, "hosts");
  if (slice.is_inferred) json.add_field("inferred", true);
  if (!slice.alias.empty()) json.add_field("alias", slice.alias);
}

std::string decode_required_name(const JsonField& field) {
  std::string name = field.get_string(kMaxNameBytes);
  if (name.empty()) field.throw_error("is empty");
  return name;
}

Holder holder_from_json(const JsonField& field) {
  return {field.at("pid").get_count(), field.get_string_or_empty("name", kMaxNameBytes)};
}

// Ignores values of other types, which a later version may send.
ChipInfo info_from_json(const JsonField& field) {
  ChipInfo::Entries info;
  field.for_each_member(kMaxInfoPerChip, [&](std::string_view key, const JsonField& value) {
    if (key.size() > kMaxNameBytes) field.throw_error(fmt::format("has a key longer than {} bytes", kMaxNameBytes));
    if (value.get_json().is_string()) info.emplace(key, value.get_string_ref(kMaxNameBytes));
    if (value.get_json().is_boolean()) info.emplace(key, value.get_bool());
    if (value.get_json().is_number_unsigned()) info.emplace(key, value.get_int64(0, kMaxMemoryBytes));
  });
  return ChipInfo(info);
}

Chip chip_from_json(const JsonField& field) {
  Chip chip{.id = decode_required_name(field.at("id"))};
  chip.kind = field.at("kind").parse_with(parse_enum<ChipKind>);
  chip.health = field.at("health").parse_with(parse_enum<Health>);
  chip.use = field.at("use").parse_with(parse_enum<ChipUse>);
  chip.model = field.get_string_or_empty("model", kMaxNameBytes);
  chip.detail = field.get_string_or_empty("detail", kMaxMessageBytes);
  if (const auto holders = field.find("holders"))
    chip.holders = holders->decode_array(holder_from_json, kMaxHoldersPerChip);
  if (const auto info = field.find("info")) chip.info = info_from_json(*info);
  return chip;
}

std::vector<Chip> chips_from_json(const JsonField& field) {
  auto chips = field.decode_array(chip_from_json, kMaxChipsPerHost);
  // A duplicate id would hide a missing chip from the chip count.
  for (auto chip = chips.begin(); chip != chips.end(); ++chip) {
    if (std::ranges::find(chips.begin(), chip, chip->id, &Chip::id) != chip)
      field.throw_error(fmt::format("lists {} twice", quote_text(chip->id)));
  }
  return chips;
}

Membership membership_from_json(const JsonField& field) {
  Membership slice{.name = decode_required_name(field.at("name"))};
  slice.scope = field.get_string_or_empty("scope", kMaxNameBytes);
  slice.shape = shape_from_json(field, "hosts");
  if (const auto worker_id = field.find("worker_id")) slice.worker_id = worker_id->get_int(0, kMaxWorkerId);
  if (const auto inferred = field.find("inferred")) slice.is_inferred = inferred->get_bool();
  slice.alias = field.get_string_or_empty("alias", kMaxNameBytes);
  return slice;
}

Labels labels_from_json(const JsonField& field) {
  Labels labels;
  field.for_each_member(kMaxLabels, [&](std::string_view key, const JsonField& value) {
    const std::string text = value.parse_with(parse_label_value);
    labels.set(with_error_context("labels", [&] { return parse_label_key(key); }), text);
  });
  labels.shrink_to_fit();
  return labels;
}

Mark mark_from_json(const JsonField& field) {
  return {.state = field.at("state").parse_with(parse_enum<MarkState>),
          .source = field.get_string_or_empty("source", kMaxNameBytes),
          .reason = field.get_string_or_empty("reason", kMaxMessageBytes)};
}

Problem problem_from_json(const JsonField& field) {
  return {.code = decode_required_name(field.at("code")),
          .message = field.get_string_or_empty("message", kMaxMessageBytes)};
}

}  // namespace

void add_shape(JsonWriter& json, const SliceShape& shape, const char* hosts_key) {
  json.add_field("pod_type", shape.pod_type).add_field("topology", shape.topology);
  json.add_field(hosts_key, shape.host_count).add_field("chips_per_host", shape.chips_per_host);
  json.add_field("ranked", shape.is_ranked);
}

void add_report(JsonWriter& json, const Report& report, bool include_slice_id) {
  json.add_field("host_id", report.host_id).add_field("hostname", report.hostname).add_field("address", report.address);
  json.add_field("cpus", report.cpu_count).add_field("memory_bytes", report.memory_bytes);
  json.add_key("chips").add_objects(report.chips, [&](const Chip& chip) { add_chip(json, chip); });
  json.add_key("slice");
  report.slice ? json.add_object([&] { add_membership(json, *report.slice, include_slice_id); })
               : json.add_value(std::nullopt);
  json.add_field("maintenance", to_string(report.maintenance)).add_key("labels").add_map(report.labels);
  json.add_key("problems").add_objects(report.problems, [&](const Problem& problem) {
    json.add_field("code", problem.code).add_field("message", problem.message);
  });
  if (!report.maintenance_window.empty()) json.add_field("maintenance_window", report.maintenance_window);
  if (report.marks.empty()) return;
  json.add_key("marks").add_objects(report.marks, [&](const Mark& mark) {
    json.add_field("state", to_string(mark.state)).add_field("source", mark.source).add_field("reason", mark.reason);
  });
}

std::string encode_report(const Report& report) {
  return encode_object([&](JsonWriter& json) { add_report(json, report); });
}

Json report_to_json(const Report& report) { return parse_json(encode_report(report)); }

SliceShape shape_from_json(const JsonField& field, const char* hosts_key) {
  SliceShape shape;
  shape.pod_type = field.at("pod_type").parse_with(parse_accelerator_type).to_string();
  if (const auto topology = field.find("topology")) shape.topology = topology->parse_with(parse_topology).to_string();
  shape.host_count = field.at(hosts_key).get_int(1, kMaxHostsPerSlice);
  shape.chips_per_host = field.at("chips_per_host").get_int(0, kMaxChipsPerHost);
  shape.is_ranked = field.at("ranked").get_bool();
  return shape;
}

Report report_from_json(const JsonField& field) {
  Report report{.host_id = decode_required_name(field.at("host_id"))};
  report.hostname = decode_required_name(field.at("hostname"));
  if (!field.get_string_or_empty("address").empty()) report.address = field.at("address").parse_with(parse_address);
  report.cpu_count = field.at("cpus").get_int(0, kMaxCpus);
  report.memory_bytes = field.at("memory_bytes").get_int64(0, kMaxMemoryBytes);
  report.chips = chips_from_json(field.at("chips"));
  if (const auto slice = field.find("slice")) report.slice = membership_from_json(*slice);
  if (const auto maintenance = field.find("maintenance"))
    report.maintenance = maintenance->parse_with(parse_enum<Maintenance>);
  if (const auto labels = field.find("labels")) report.labels = labels_from_json(*labels);
  if (const auto problems = field.find("problems"))
    report.problems = problems->decode_array(problem_from_json, kMaxProblems);
  if (const auto marks = field.find("marks")) report.marks = marks->decode_array(mark_from_json, kMaxMarks);
  report.maintenance_window = field.get_string_or_empty("maintenance_window", kMaxNameBytes);
  return report;
}

Report decode_report(std::string_view text) {
  const Json document = parse_json(text);
  return report_from_json(JsonField(document));
}

}  // namespace slicewatch
