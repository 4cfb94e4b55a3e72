#include "cli/simulator/simulated_fleet.h"

namespace slicewatch {
namespace {

constexpr int kMaxSimulatedHosts = 1'000'000;

// Parses NAME[:COUNT]. The default count is 1.
std::pair<std::string_view, int> parse_name_and_count(std::string_view text) {
  const auto colon = text.find(':');
  if (colon == std::string_view::npos) return {text, 1};
  const auto parse_count = [&] { return parse_int(text.substr(colon + 1), 1, kMaxSimulatedHosts); };
  return {text.substr(0, colon), with_error_context(quote_text(text), parse_count)};
}

void assign_faults(const std::vector<std::string>& faults, std::vector<SimulatedSlice>& slices) {
  auto slice = slices.begin();
  for (const std::string& text : faults) {
    const auto [name, count] = parse_name_and_count(text);
    const auto fault = parse_enum<SimulatedFault>(name);
    for (int index = 0; index < count; ++index, ++slice) {
      if (slice == slices.end())
        throw InputError("there are more faults than the {}", format_count(slices.size(), "slice"));
      if (slice->membership.shape.host_count == 1 &&
          (fault == SimulatedFault::kMissingWorker || fault == SimulatedFault::kDuplicateWorker)) {
        throw InputError("{} requires a multi-host slice, but {} has one host", name, slice->type.to_string());
      }
      slice->fault = fault;
    }
  }
}

}  // namespace

std::vector<SimulatedSlice> plan_simulated_fleet(const SimulatedFleetSpec& spec) {
  const std::string prefix = with_error_context("--prefix", [&] { return parse_label_key(spec.prefix); });
  std::vector<SimulatedSlice> slices;
  int host_count = 0;
  for (const std::string& text : spec.slices) {
    const auto [type, count] = parse_name_and_count(text);
    const Shape shape = resolve_shape({.type = parse_accelerator_type(type)});
    Membership membership{
        .scope = "simulated",
        .shape = {shape.pod_type.to_string(), std::nullopt, shape.host_count, shape.chips_per_host, true}};
    if (shape.topology) membership.shape.topology = shape.topology->to_string();
    for (int index = 0; index < count; ++index) {
      membership.name = fmt::format("{}-{}", prefix, slices.size() + 1);
      slices.push_back({.membership = membership, .type = shape.pod_type, .first_host_index = host_count});
      host_count += shape.host_count;
      if (host_count > kMaxSimulatedHosts) throw InputError("a simulation has at most {} hosts", kMaxSimulatedHosts);
    }
  }
  assign_faults(spec.faults, slices);
  return slices;
}

std::optional<Report> make_simulated_report(const SimulatedSlice& slice, int worker_id, bool is_fault_active) {
  const bool is_last_worker = worker_id == slice.membership.shape.host_count - 1;
  const auto has_fault = [&](SimulatedFault fault) {
    return is_last_worker && is_fault_active && slice.fault == fault;
  };
  if (has_fault(SimulatedFault::kDeadHost) || (is_last_worker && slice.fault == SimulatedFault::kMissingWorker))
    return std::nullopt;

  const auto host_number = static_cast<unsigned>(slice.first_host_index + worker_id + 1);
  Report report{.host_id = fmt::format("{}-w-{}", slice.membership.name, worker_id),
                .cpu_count = 96,
                .memory_bytes = std::int64_t{384} << 30U};
  report.hostname = report.host_id;
  // 2001:db8::/32 is reserved for documentation, so no real host has this address.
  report.address = fmt::format("2001:db8::{:x}:{:x}", host_number >> 16U, host_number & 0xffffU);
  report.slice = slice.membership;
  report.slice->worker_id = has_fault(SimulatedFault::kDuplicateWorker) ? 0 : worker_id;
  for (int index = has_fault(SimulatedFault::kMissingChip) ? 1 : 0; index < slice.membership.shape.chips_per_host;
       ++index) {
    Chip& chip =
        report.chips.emplace_back(Chip{fmt::format("0000:00:{:02x}.0", 4 + index), slice.type.get_generation()->kind,
                                       Health::kOk, ChipUse::kIdle, slice.type.family});
    if (is_fault_active && slice.fault == SimulatedFault::kBusy) {
      chip.use = ChipUse::kBusy;
      chip.holders = {{4242, "python3"}};
    }
    if (has_fault(SimulatedFault::kFailedChip) && index == 0) {
      chip.health = Health::kFailed;
      chip.detail = "no driver";
    }
  }
  if (has_fault(SimulatedFault::kMaintenance)) report.maintenance = Maintenance::kImminent;
  report.labels.set(kSimulatedLabel, "true");
  report.labels.set(kAcceleratorTypeLabel, slice.type.family);
  add_slice_labels(report);
  return report;
}

}  // namespace slicewatch
