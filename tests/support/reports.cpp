#include "tests/support/reports.h"

#include <ranges>

#include "model/accelerator_type.h"

namespace slicewatch {

Report make_host_report(const std::string& host_id, const std::string& slice_name, std::optional<int> worker_id,
                        const SliceShape& shape) {
  Report report{
      .host_id = host_id, .hostname = host_id, .address = "192.0.2.1", .cpu_count = 4, .memory_bytes = 1 << 30};
  const AcceleratorType type = parse_accelerator_type(shape.pod_type);
  for (int index = 0; index < shape.chips_per_host; ++index) {
    report.chips.push_back({fmt::format("0000:00:{:02x}.0", 4 + index), type.is_tpu() ? ChipKind::kTpu : ChipKind::kGpu,
                            Health::kOk, ChipUse::kIdle, type.family});
  }
  report.slice = {slice_name, "p/z", shape, worker_id};
  return report;
}

std::vector<std::string> get_reason_codes(const Verdict& verdict) {
  std::vector<std::string> codes;
  for (const Reason& reason : verdict.reasons) {
    codes.emplace_back(to_string(reason.code));
    if (reason.worker_id) codes.back() += fmt::format(" {}", *reason.worker_id);
  }
  return codes;
}

std::vector<std::string> get_problem_codes(const Report& report) {
  return {std::from_range, report.problems | std::views::transform(&Problem::code)};
}

}  // namespace slicewatch
