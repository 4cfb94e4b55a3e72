#include "agent/report/gpu_slice.h"

#include <algorithm>

#include "model/shape.h"

namespace slicewatch {
namespace {

constexpr const char* kChipsPerHostKey = "chips per host";
// The size of a GB200 or GB300 NVL72. NVML does not report the size of a domain.
constexpr int kHostsPerDomain = 18;

class GpuShapeResolver {
 public:
  GpuShapeResolver(const Declarations& declarations, const PersistentHostState& host_state,
                   ReportDiagnostics& diagnostics)
      : settings_(declarations.settings),
        declarations_(declarations),
        host_state_(host_state),
        diagnostics_(diagnostics),
        family_(settings_.pod_type ? settings_.pod_type->family : derive_family(host_state, declarations)),
        generation_(find_generation(family_)) {
    if (settings_.topology) slice_chip_count_ = settings_.topology->size();
    if (settings_.pod_type) slice_chip_count_ = settings_.pod_type->size.value_or(0);
  }

  Membership resolve_membership() {
    Membership slice;
    const auto declared_count = find_declared_chips_per_host();
    if (const auto& machine = declarations_.machine; machine && declared_count != machine->chip_count) {
      diagnostics_.origins.back().overridden_values.push_back(
          {"the machine type " + machine->name, std::to_string(machine->chip_count)});
    }
    slice.is_inferred = !declared_count && !host_state_.chip_models.empty();
    const int max_count = std::max(static_cast<int>(host_state_.chip_models.size()), host_state_.min_chip_count);
    const int chips_per_host = declared_count.value_or(slice.is_inferred ? max_count : 0);
    if (!declared_count) diagnostics_.record_origin(kChipsPerHostKey, chips_per_host, "this host's maximum chip count");
    const int host_count = count_hosts(chips_per_host);
    const std::string family = family_.empty() ? "gpu" : family_;
    slice.shape = {chips_per_host == 0 ? fmt::format("cpu-{}", host_count)
                                       : fmt::format("{}-{}", family, host_count * chips_per_host),
                   std::nullopt, host_count, chips_per_host};
    if (settings_.pod_type) slice.shape.pod_type = settings_.pod_type->to_string();
    if (settings_.topology) slice.shape.topology = settings_.topology->to_string();
    diagnostics_.record_origin("pod type", slice.shape.pod_type,
                               settings_.pod_type ? "[slice] pod_type" : "the model and the number of chips");
    return slice;
  }

 private:
  bool is_rack_tray() const { return generation_ != nullptr && generation_->is_rack_tray; }

  std::optional<int> find_declared_chips_per_host() {
    const auto record_source = [&](int chip_count, std::string source) {
      return diagnostics_.record_origin(kChipsPerHostKey, std::clamp(chip_count, 1, kMaxChipsPerHost),
                                        std::move(source));
    };
    if (settings_.chips_per_host) return record_source(*settings_.chips_per_host, "[slice] chips_per_host");
    if (slice_chip_count_ > 0 && settings_.hosts)
      return record_source(slice_chip_count_ / *settings_.hosts, "the size and the hosts under [slice]");
    const bool is_multi_host = settings_.name || is_rack_tray() || !host_state_.domain.empty();
    if (slice_chip_count_ > 0 && !is_multi_host) return record_source(slice_chip_count_, "the size under [slice]");
    if (declarations_.machine)
      return record_source(declarations_.machine->chip_count, "the machine type " + declarations_.machine->name);
    if (is_rack_tray() || (slice_chip_count_ > 0 && generation_ != nullptr && generation_->chips_per_host > 0)) {
      return record_source(get_default_chips_per_host(
                               *generation_, slice_chip_count_ > 0 ? slice_chip_count_ : generation_->chips_per_host),
                           "the default for " + family_);
    }
    return std::nullopt;
  }

  int count_hosts(int chips_per_host) {
    if (settings_.hosts) return diagnostics_.record_origin("hosts", *settings_.hosts, "[slice] hosts");
    if (slice_chip_count_ > 0 && chips_per_host > 0)
      return diagnostics_.record_origin("hosts",
                                        std::min(((slice_chip_count_ - 1) / chips_per_host) + 1, kMaxHostsPerSlice),
                                        "the size under [slice]");
    if (is_rack_tray() || !host_state_.domain.empty())
      return diagnostics_.record_origin("hosts", kHostsPerDomain, "the default size of an NVLink domain");
    return diagnostics_.record_origin("hosts", 1, "no multi-host slice is declared");
  }

  const SliceSettings& settings_;
  const Declarations& declarations_;
  const PersistentHostState& host_state_;
  ReportDiagnostics& diagnostics_;
  std::string family_;
  const Generation* generation_;
  int slice_chip_count_ = 0;  // 0 unless the settings declare it
};

}  // namespace

std::string derive_family(const PersistentHostState& host_state, const Declarations& declarations) {
  std::set<std::string_view> models;
  for (const auto& [address, model] : host_state.chip_models) models.insert(model);
  if (models.empty() && declarations.machine) return std::string(declarations.machine->generation->name);
  const std::string family = fmt::to_string(fmt::join(models, "-"));
  return family.size() > 36 ? "mixed" : family;
}

std::optional<Membership> derive_gpu_slice(const Declarations& declarations, const PersistentHostState& host_state,
                                           const Report& report, ReportDiagnostics& diagnostics) {
  const SliceSettings& settings = declarations.settings;
  if (host_state.chip_models.empty() && !declarations.machine && settings == SliceSettings{}) {
    diagnostics.add_problem("no_accelerator",
                            "no TPU, GPU or other accelerator was found, and no slice is declared under [slice]");
    return std::nullopt;
  }
  Membership slice = GpuShapeResolver(declarations, host_state, diagnostics).resolve_membership();
  const bool is_single_host = slice.shape.host_count == 1;
  if (settings.name) {
    slice.name = diagnostics.record_origin("slice name", *settings.name, "[slice] name");
    slice.scope = declarations.location;
  } else if (is_single_host) {
    slice.name = diagnostics.record_origin("slice name", report.hostname, "the host name");
  } else if (!host_state.domain.empty()) {
    // The domain name includes a globally unique UUID, so it needs no scope.
    slice.name = diagnostics.record_origin("slice name", host_state.domain, "the NVLink domain");
  } else {
    diagnostics.add_problem(
        "unknown_slice",
        "this host is one of {} in a {}, but is in no NVLink domain yet, and there is no name under [slice]",
        slice.shape.host_count, slice.shape.pod_type);
    return std::nullopt;
  }
  slice.scope = settings.scope.value_or(is_single_host ? report.host_id : slice.scope);
  if (settings.worker_id)
    slice.worker_id = diagnostics.record_origin("worker id", *settings.worker_id, "[slice] worker_id");
  slice.shape.is_ranked = slice.worker_id.has_value();
  return slice;
}

}  // namespace slicewatch
