#include "agent/report/health_checks.h"

namespace slicewatch {
namespace {

void apply_mark(const Mark& mark, Chip& chip) {
  if (mark.state == MarkState::kFailed) mark_failed(chip, mark.to_string());
  if (mark.state != MarkState::kBusy) return;
  chip.use = ChipUse::kBusy;
  chip.info.set("use", truncate_text(mark.to_string(), kMaxNameBytes));
}

}  // namespace

void check_marks(const HealthCheckContext& context) {
  const auto& [facts, chips, report, host_state, diagnostics] = context;
  for (const std::string& error : facts.marks.errors) {
    diagnostics.add_problem("invalid_mark", "{}", error);
    // The invalid file may have been intended to report a failure.
    for (DetectedChip& detected : chips) mark_health_unknown(detected.chip, "a mark cannot be read");
  }
  for (const MarkFile& file : facts.marks.files) {
    if (file.mark.state == MarkState::kRepaired) continue;
    DetectedChip* marked_chip = find_chip(chips, file.chip);
    if (marked_chip == nullptr && !file.chip.empty()) {
      diagnostics.add_problem(
          "invalid_mark", "the mark {} applies to all chips, because {} is not the PCI address, UUID or node of a chip",
          file.mark.source, quote_text(file.chip));
    }
    if (marked_chip == nullptr || file.mark.state == MarkState::kCordoned) {
      report.marks.push_back(file.mark);
      for (DetectedChip& detected : chips) apply_mark(file.mark, detected.chip);
    } else {
      apply_mark(file.mark, marked_chip->chip);
    }
  }
}

}  // namespace slicewatch
