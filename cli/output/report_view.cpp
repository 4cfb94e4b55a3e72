#include "cli/output/report_view.h"

#include <algorithm>
#include <map>

namespace slicewatch {
namespace {

void print_chips(const std::vector<Chip>& chips) {
  if (chips.empty()) return;
  Table table({"CHIP", "KIND", "MODEL", "HEALTH", "USE", "NOTE"});
  for (const Chip& chip : chips) {
    std::vector<std::string> notes;
    if (!chip.detail.empty()) notes.push_back(chip.detail);
    for (const Holder& holder : chip.holders) notes.push_back(holder.to_string());
    for (const auto& [key, value] : chip.info.get_entries()) {
      notes.push_back(std::string(key) + '=' +
                      std::visit([](const auto& alternative) { return fmt::to_string(alternative); }, value));
    }
    table.add_row({chip.id, to_string(chip.kind), chip.model, make_state_cell(to_string(chip.health)),
                   make_state_cell(to_string(chip.use)), fmt::to_string(fmt::join(notes, ", "))});
  }
  fmt::print("\n");
  table.print_rows();
}

}  // namespace

void print_report(const Report& report, Table table) {
  table.add_row({"Host", fmt::format("{} ({})", report.hostname, report.host_id)});
  table.add_row({"Address", report.address});
  table.add_row({"Resources", fmt::format("{}, {:.1f} GiB", format_count(report.cpu_count, "CPU"),
                                          static_cast<double>(report.memory_bytes) / (1 << 30))});
  table.add_row({"Chips", format_chip_summary(report)});
  if (const auto& slice = report.slice) {
    const std::string worker = slice->worker_id ? fmt::format(", worker {}", *slice->worker_id) : "";
    table.add_row({"Slice", slice->get_display_name() + worker});
    table.add_row({"Scope", slice->scope});
    table.add_row(
        {"Shape", slice->shape.to_string() + (slice->is_inferred ? " (the highest count seen on this host)" : "")});
  } else {
    table.add_row({"Slice", "none"});
  }
  Cell maintenance = make_state_cell(to_string(report.maintenance));
  if (!report.maintenance_window.empty()) maintenance.text += ", from " + report.maintenance_window;
  table.add_row({"Maintenance", maintenance});
  for (const Mark& mark : report.marks) table.add_row({"Mark", {mark.to_string(), TextStyle::kWarning}});
  const char* heading = "Labels";
  for (const auto& [key, value] : report.labels)
    table.add_row({std::exchange(heading, " "), fmt::format("{}={}", key, value)});
  for (const Problem& problem : report.problems) table.add_row({"Problem", {problem.message, TextStyle::kWarning}});
  table.print_rows();
  print_chips(report.chips);
}

std::string format_chip_summary(const Report& report) {
  std::map<std::string_view, int> counts_by_model;
  for (const Chip& chip : report.chips) ++counts_by_model[chip.model];
  std::vector<std::string> parts;
  parts.reserve(counts_by_model.size());
  for (const auto& [model, count] : counts_by_model) parts.push_back(fmt::format("{} {}", count, model));
  const auto add_count = [&](std::ptrdiff_t count, std::string_view state) {
    if (count > 0) parts.push_back(fmt::format("{} {}", count, state));
  };
  add_count(report.slice ? report.slice->shape.chips_per_host - std::ssize(report.chips) : 0, "missing");
  add_count(std::ranges::count(report.chips, Health::kFailed, &Chip::health), "failed");
  add_count(std::ranges::count(report.chips, ChipUse::kBusy, &Chip::use), "busy");
  return parts.empty() ? "none" : fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace slicewatch
