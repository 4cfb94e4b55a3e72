#include <climits>
#include <ranges>

#include <algorithm>

#include "agent/report/health_checks.h"

namespace slicewatch {
namespace {

const GpuReading& get_reading(const DetectedChip& gpu, const NvmlFacts& nvml) {
  static const GpuReading kEmptyReading;
  const auto entry = nvml.gpus.find(gpu.chip.id);
  return entry == nvml.gpus.end() ? kEmptyReading : entry->second;
}

// Converts "NVIDIA GeForce RTX 4090" to "rtx4090".
std::string normalize_model_name(std::string_view name) {
  const std::string lowercase_name = to_lower(name);
  std::string model;
  for (const auto word : split(lowercase_name, ' ')) {
    if (word != "nvidia" && word != "geforce" && word != "tesla")
      std::ranges::copy_if(word, std::back_inserter(model), is_alnum);
  }
  return model.substr(0, 24);
}

// Returns the model of a GPU that is not in the generation table. Labels are derived from the model, so it must not
// change when the GPU stops responding.
std::string derive_model(const DetectedChip& gpu, const std::vector<DetectedChip>& chips, const NvmlFacts& nvml,
                         const PersistentHostState& host_state) {
  for (const DetectedChip& sibling : chips) {
    if (!sibling.is_nvidia() || sibling.function->device != gpu.function->device) continue;
    if (std::string model = normalize_model_name(get_reading(sibling, nvml).name); !model.empty()) return model;
  }
  const auto saved_model = host_state.chip_models.find(gpu.chip.id);
  return saved_model != host_state.chip_models.end() ? saved_model->second
                                                     : fmt::format("nvidia{:04x}", gpu.function->device);
}

void set_chip_info(const GpuReading& reading, ChipInfo& info) {
  if (!reading.name.empty()) info.set("name", escape_and_truncate(reading.name, kMaxNameBytes));
  if (!reading.uuid.empty()) info.set("uuid", escape_and_truncate(reading.uuid, kMaxNameBytes));
  if (reading.minor >= 0) info.set("node", fmt::format("/dev/nvidia{}", reading.minor));
  if (reading.memory_bytes > 0 && reading.memory_bytes <= kMaxMemoryBytes)
    info.set("memory_bytes", reading.memory_bytes);
  if (reading.active_nvlink_count > 0) info.set("nvlinks", reading.active_nvlink_count);
  if (reading.is_mig_enabled) info.set("mig", true);
}

void check_gpu_errors(const GpuReading& reading, DetectedChip& gpu) {
  constexpr auto kRecoveryActions = make_string_array("", "a reset", "a reboot", "draining of peer traffic",
                                                      "draining and a reset", "recovery of its IMEX domain");
  if (reading.is_unknown_to_driver) mark_failed(gpu.chip, "on the bus, but unknown to the driver");
  if (reading.is_excluded) mark_failed(gpu.chip, "excluded by the driver");
  // Some drivers return these results for the handle of a lost GPU.
  if (reading.handle_error == nvml::kUnknownError || reading.handle_error == nvml::kNotFound)
    mark_failed(gpu.chip, format_nvml_result(reading.handle_error));
  for (const int error : {reading.handle_error, reading.query_error}) {
    if (error == nvml::kSuccess) continue;
    is_fatal_nvml_result(error) ? mark_failed(gpu.chip, format_nvml_result(error))
                                : mark_health_unknown(gpu.chip, format_nvml_result(error));
  }
  if (reading.has_remap_failure) mark_failed(gpu.chip, "a memory row could not be remapped");
  if (reading.uncorrected_ecc_count != 0)
    mark_failed(gpu.chip, format_count(reading.uncorrected_ecc_count, "uncorrected ECC error"));
  if (const auto action = static_cast<std::size_t>(reading.recovery_action); action != 0) {
    mark_failed(gpu.chip, action < kRecoveryActions.size()
                              ? fmt::format("the driver requests {}", kRecoveryActions.at(action))
                              : fmt::format("the driver requests recovery action {}", action));
  }
}

void check_fabric(const GpuReading& reading, DetectedChip& gpu, ReportDiagnostics& diagnostics) {
  if (reading.fabric_state == nvml::kFabricNotSupported) return;
  if (reading.fabric_state != nvml::kFabricCompleted)
    mark_health_unknown(gpu.chip, "fabric registration has not finished");
  if (reading.fabric_status != nvml::kSuccess)
    mark_failed(gpu.chip, "fabric registration failed with " + format_nvml_result(reading.fabric_status));
  // Older drivers provide only the mask, in whose two-bit fields 1 means true and 2 means false.
  const bool is_route_unhealthy = ((reading.fabric_health_mask >> nvml::kRouteUnhealthyShift) & 3U) == 1;
  const bool is_misconfigured = ((reading.fabric_health_mask >> nvml::kConfigurationShift) & 15U) >= 2;
  if (reading.fabric_health_summary == nvml::kFabricUnhealthy ||
      (reading.fabric_health_summary == 0 && (is_route_unhealthy || is_misconfigured))) {
    mark_failed(gpu.chip, "the NVLink fabric is unhealthy");
  }
  if (reading.fabric_health_summary == nvml::kFabricLimited)
    diagnostics.add_problem("fabric_limited", "{} has limited NVLink capacity", gpu.chip.id);
}

// All links are expected only on a full board. In a VM with part of a board, a GPU is compared with the other GPUs.
void check_nvlinks(const GpuReading& reading, const NvmlFacts& nvml, DetectedChip& gpu) {
  const bool is_registering =
      reading.fabric_state != nvml::kFabricNotSupported && reading.fabric_state != nvml::kFabricCompleted;
  if (reading.is_mig_enabled || reading.active_nvlink_count < 0 || is_registering) return;
  int max_active_count = 0;
  for (const auto& [address, sibling_reading] : nvml.gpus)
    max_active_count = std::max(max_active_count, sibling_reading.active_nvlink_count);
  const bool is_full_board = !reading.domain.empty() || nvml.gpus.size() >= 8;
  const int expected_count =
      std::min(get_expected_nvlink_count(gpu.function->device), is_full_board ? INT_MAX : max_active_count);
  if (reading.active_nvlink_count < expected_count)
    mark_failed(gpu.chip, fmt::format("{} of {} NVLinks are up", reading.active_nvlink_count, expected_count));
}

void update_gpu_use(const GpuReading& reading, Chip& chip, ReportDiagnostics& diagnostics) {
  if (reading.process_count >= 0) {
    chip.use = reading.process_count > 0 ? ChipUse::kBusy : ChipUse::kIdle;
    chip.holders = reading.holders;
  } else if (reading.handle_error == nvml::kSuccess && reading.query_error == nvml::kSuccess) {
    diagnostics.add_problem("gpu_use_unreadable", "NVML does not list the processes on {}{}", chip.id,
                            reading.is_mig_enabled ? ", which requires privileges in MIG mode" : "");
  }
}

}  // namespace

void check_nvidia_gpus(const HealthCheckContext& context) {
  const auto& [facts, chips, report, host_state, diagnostics] = context;
  const NvmlFacts& nvml = facts.nvml;
  if (std::ranges::none_of(chips, &DetectedChip::is_nvidia)) return;
  if (!nvml.error.empty()) diagnostics.add_problem("nvml_unavailable", "{}", nvml.error);
  if (nvml.is_stalled) diagnostics.add_problem("probe_stalled", "probe stalled: NVML has not returned");

  for (DetectedChip& gpu : chips) {
    if (!gpu.is_nvidia()) continue;
    const GpuReading& reading = get_reading(gpu, nvml);
    if (gpu.chip.model == kUnknownModel) gpu.chip.model = derive_model(gpu, chips, nvml, host_state);
    set_chip_info(reading, gpu.chip.info);
    // A stale reading can set the health to kFailed, but never leaves it at kOk.
    if (!reading.is_current)
      mark_health_unknown(gpu.chip, nvml.is_stalled ? "probe stalled" : "NVML has not responded");
    check_gpu_errors(reading, gpu);
    if (facts.settings.check_nvlink) {
      check_fabric(reading, gpu, diagnostics);
      check_nvlinks(reading, nvml, gpu);
    }
    if (reading.is_current) update_gpu_use(reading, gpu.chip, diagnostics);
  }
}

void check_nvlink_domain(const HealthCheckContext& context) {
  const auto& [facts, chips, report, host_state, diagnostics] = context;
  auto gpus = chips | std::views::filter(&DetectedChip::is_nvidia);
  std::set<std::string> domains;
  bool is_rack_tray = false;
  for (const DetectedChip& gpu : gpus) {
    domains.insert(get_reading(gpu, facts.nvml).domain);
    const Generation* generation = find_generation(gpu.chip.model);
    is_rack_tray |= generation != nullptr && generation->is_rack_tray;
  }
  domains.erase("");
  if (domains.size() > 1)
    diagnostics.add_problem("fabric_split", "this host's GPUs are in different NVLink domains: {}",
                            format_truncated_list({domains.begin(), domains.end()}));
  std::string& domain = host_state.domain;
  if (domains.size() == 1) domain = *domains.begin();
  if (facts.settings.slice.hosts == 1) {
    domain.clear();
    return;
  }
  if (!domain.empty())
    diagnostics.record_origin("NVLink domain", domain, domains.size() == 1 ? "NVML" : "the saved host state");
  for (DetectedChip& gpu : gpus) {
    const std::string& gpu_domain = get_reading(gpu, facts.nvml).domain;
    if (domains.size() > 1 && gpu_domain != domain)
      mark_health_unknown(gpu.chip, "not in the NVLink domain of the other GPUs");
    if ((is_rack_tray || !domain.empty()) && gpu_domain.empty())
      mark_health_unknown(gpu.chip, "not in an NVLink domain");
  }
}

}  // namespace slicewatch
