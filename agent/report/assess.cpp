#include "agent/report/assess.h"

#include <ranges>

#include <algorithm>

#include "agent/report/gpu_slice.h"
#include "agent/report/health_checks.h"
#include "agent/report/host_id.h"
#include "agent/report/tpu_slice.h"

namespace slicewatch {
namespace {

SourcedValue get_metadata_value(const Facts& facts, const std::string& path) {
  return {"metadata " + path, std::string(get_value_or_empty(facts.metadata.values, path))};
}

void add_probe_problems(const Facts& facts, ReportDiagnostics& diagnostics) {
  for (const std::string& thread_name : facts.stalled_threads)
    diagnostics.add_problem("probe_stalled", "probe stalled: {} has not returned", thread_name);
  if (!facts.devices.error.empty()) diagnostics.add_problem("devices_unreadable", "{}", facts.devices.error);
  if (!facts.metadata.error.empty()) {
    diagnostics.add_problem("metadata_unreadable", "cannot read the metadata server{}: {}",
                            facts.metadata.values.empty() ? "" : ", so its last values remain in effect",
                            facts.metadata.error);
  }
}

void set_host_fields(const Facts& facts, Report& report, ReportDiagnostics& diagnostics) {
  const SourcedValue host_id = derive_host_id(facts);
  report.host_id = diagnostics.record_origin("host id", host_id.text, host_id.source);
  const SourcedValues hostnames{get_metadata_value(facts, "instance/name"), {"the kernel", facts.system.hostname}};
  report.hostname = diagnostics.select_first_fallback("host name", hostnames, parse_name).value_or(report.host_id);
  const SourcedValues addresses{{"address", facts.settings.address},
                                get_metadata_value(facts, kAddressKey),
                                {"the default route", facts.system.address}};
  report.address = diagnostics.select_first_fallback("address", addresses, parse_address).value_or("");
  report.cpu_count = facts.system.cpu_count;
  report.memory_bytes = facts.system.memory_bytes;
}

// Replaces `host_state.chip_models` with the non-TPU `chips`, unless that would reduce their number.
void record_chip_models(const std::vector<Chip>& chips, PersistentHostState& host_state) {
  std::map<std::string, std::string> detected_models;
  for (const Chip& chip : chips) {
    if (chip.kind != ChipKind::kTpu)
      detected_models[chip.id] = chip.model == kUnknownModel ? to_string(chip.kind) : chip.model;
  }
  if (detected_models.size() >= host_state.chip_models.size()) host_state.chip_models = std::move(detected_models);
}

void run_health_checks(const Facts& facts, Assessment& assessment, ReportDiagnostics& diagnostics) {
  const bool had_listed_chips =
      std::ranges::any_of(assessment.host_state.chip_models | std::views::values,
                          [](const std::string& model) { return find_generation(model) != nullptr; });
  std::vector<DetectedChip> chips = detect_chips(facts.devices, had_listed_chips);
  for (const auto check : kHealthChecks) check({facts, chips, assessment.report, assessment.host_state, diagnostics});
  for (DetectedChip& detected : chips) {
    std::vector<Holder>& holders = detected.chip.holders;
    const std::set<Holder> unique_holders(holders.begin(), holders.end());
    holders.assign_range(unique_holders | std::views::take(kMaxHoldersPerChip));
    assessment.report.chips.push_back(std::move(detected.chip));
  }
  record_chip_models(assessment.report.chips, assessment.host_state);
}

void check_missing_chips(const Membership& slice, const PersistentHostState& host_state, const std::vector<Chip>& chips,
                         ReportDiagnostics& diagnostics) {
  if (std::ssize(chips) >= slice.shape.chips_per_host) return;
  std::vector<std::string> missing_chips;
  for (const auto& [address, model] : host_state.chip_models) {
    if (!std::ranges::contains(chips, address, &Chip::id))
      missing_chips.push_back(fmt::format("{} ({})", address, model));
  }
  // A reboot can renumber the bus, which makes the saved addresses meaningless.
  const bool are_addresses_valid =
      !missing_chips.empty() && missing_chips.size() + chips.size() == host_state.chip_models.size();
  diagnostics.add_problem("missing_chips", "{} of {} are on the bus{}{}", chips.size(),
                          format_count(slice.shape.chips_per_host, "chip"), are_addresses_valid ? "; missing: " : "",
                          are_addresses_valid ? format_truncated_list(missing_chips, 8) : "");
}

// If a chip's model differs from the declared pod type, one of them is wrong, and a job for that type would fail.
void check_chip_models(const Membership& slice, std::vector<Chip>& chips, ReportDiagnostics& diagnostics) {
  const Generation* generation = parse_accelerator_type(slice.shape.pod_type).get_generation();
  if (generation == nullptr || generation->pci_ids.empty()) return;
  const bool has_declared_kind = std::ranges::contains(chips, generation->kind, &Chip::kind);
  std::set<std::string> mismatched_models;
  for (Chip& chip : chips) {
    // A model that is not in the generation table is named after the driver's product name, such as "h100nvl".
    const bool may_match =
        find_generation(chip.model) == nullptr &&
        (chip.model == kUnknownModel || chip.model.starts_with(generation->name) || chip.model.starts_with("nvidia"));
    if (may_match || chip.model == generation->name || (has_declared_kind && chip.kind != generation->kind)) continue;
    mismatched_models.insert(chip.model);
    mark_health_unknown(chip, fmt::format("a {}, not a {}", chip.model, generation->name));
  }
  if (!mismatched_models.empty())
    diagnostics.add_problem("wrong_model", "the slice is declared as {}, but this host has {}", slice.shape.pod_type,
                            fmt::join(mismatched_models, " and "));
}

Labels collect_user_labels(const Facts& facts, ReportDiagnostics& diagnostics) {
  Labels labels = facts.settings.labels;
  const SourcedValue attribute = get_metadata_value(facts, "instance/attributes/slicewatch-labels");
  for (const auto& [key, value] :
       diagnostics.select_first_valid("labels", {attribute}, parse_labels).value_or(Labels{})) {
    if (labels.size() >= kMaxUserLabels) {
      diagnostics.add_problem("invalid_value", "the label {} is ignored: a host has at most {} user labels", key,
                              kMaxUserLabels);
    } else if (!labels.contains(key)) {
      labels.set(key, value);
    }
  }
  const SourcedValues subclusters{{"subcluster", facts.settings.subcluster},
                                  get_metadata_value(facts, "instance/attributes/slicewatch-subcluster")};
  if (const auto subcluster = diagnostics.select_first_valid("subcluster", subclusters, parse_label_value))
    labels.set(kSubclusterLabel, *subcluster);
  return labels;
}

void add_count_labels(const PersistentHostState& host_state, Labels& labels) {
  std::map<std::string, int> counts;
  for (const auto& [address, model] : host_state.chip_models) ++counts[model];
  for (const auto& [model, count] : counts) {
    if (labels.size() < kMaxLabels) labels.set(kCountLabelPrefix + model, std::to_string(count));
  }
}

}  // namespace

Assessment assess_host(const Facts& facts) {
  ReportDiagnostics diagnostics;
  Assessment assessment{.is_provisional = is_host_id_provisional(facts)};
  Report& report = assessment.report;
  add_probe_problems(facts, diagnostics);
  set_host_fields(facts, report, diagnostics);
  assessment.host_state =
      facts.host_state.host_id == report.host_id ? facts.host_state : PersistentHostState{report.host_id};
  run_health_checks(facts, assessment, diagnostics);

  const Declarations declarations = collect_declarations(facts);
  const auto tpu_hardware = identify_tpus(declarations, report.chips, diagnostics);
  report.slice = tpu_hardware ? derive_tpu_slice(declarations, *tpu_hardware, report, diagnostics)
                              : derive_gpu_slice(declarations, assessment.host_state, report, diagnostics);
  if (report.slice) {
    check_chip_models(*report.slice, report.chips, diagnostics);
    check_missing_chips(*report.slice, assessment.host_state, report.chips, diagnostics);
  }
  if (report.slice && report.slice->worker_id >= report.slice->shape.host_count) {
    diagnostics.add_problem("invalid_worker_id", "the worker id is {}, but a {} has {}",
                            report.slice->worker_id.value_or(0), report.slice->shape.pod_type,
                            format_count(report.slice->shape.host_count, "host"));
  }

  report.labels = collect_user_labels(facts, diagnostics);
  const std::string family = tpu_hardware ? tpu_hardware->family : derive_family(assessment.host_state, declarations);
  if (!family.empty()) report.labels.set(kAcceleratorTypeLabel, to_label_value(family));
  add_slice_labels(report);
  add_count_labels(assessment.host_state, report.labels);

  report.problems = std::move(diagnostics.problems);
  assessment.origins = std::move(diagnostics.origins);
  // State saved under a provisional host id would replace the existing state, and be discarded when the id changes.
  if (assessment.is_provisional) assessment.host_state = facts.host_state;
  return assessment;
}

}  // namespace slicewatch
