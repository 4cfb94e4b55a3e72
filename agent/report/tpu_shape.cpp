#include <algorithm>

#include "agent/report/chips.h"
#include "agent/report/tpu_slice.h"
#include "model/shape.h"

namespace slicewatch {
namespace {

AcceleratorType parse_tpu_pod_type(std::string_view text) {
  std::optional<AcceleratorType> type;
  if (is_visible_ascii(text) && is_digit(text.back())) type = parse_accelerator_type(text);
  if (!type || !type->is_tpu() || !type->size)
    throw InputError("{} is not a TPU pod type like v5p-64", quote_text(text));
  if (const Generation* generation = type->get_generation()) count_pod_type_chips(*generation, *type->size);
  return *type;
}

// A count of 0 is unknown.
struct BoundsLayout {
  int host_count = 0;
  int chips_per_host = 0;
  std::optional<Topology> grid;
  std::string source;
};

BoundsLayout parse_bounds_layout(const DeclaredBounds& bounds, int chip_count) {
  const Topology host_bounds = parse_bounds(bounds.hosts.empty() ? "1,1,1" : bounds.hosts);
  const Topology chip_bounds = parse_bounds(bounds.chips_per_host.empty() ? "1,1,1" : bounds.chips_per_host);
  if (host_bounds.size() > kMaxHostsPerSlice || chip_bounds.size() > kMaxChipsPerHost) {
    throw InputError("a slice has at most {} hosts of {} chips", kMaxHostsPerSlice, kMaxChipsPerHost);
  }
  BoundsLayout layout{bounds.hosts.empty() ? 0 : host_bounds.size(),
                      bounds.chips_per_host.empty() ? 0 : chip_bounds.size()};
  const int product = host_bounds.size() * chip_bounds.size();
  const bool has_both_bounds = layout.host_count > 0 && layout.chips_per_host > 0;
  // Ray rewrites the bounds for a task that takes part of a host.
  if (chip_count > 0 && (has_both_bounds ? chip_count != product : chip_count % product != 0))
    throw InputError("the bounds do not fit a slice of {}", format_count(chip_count, "chip"));
  if (has_both_bounds) {
    layout.grid = host_bounds;
    std::ranges::transform(host_bounds.axes, chip_bounds.axes, layout.grid->axes.begin(), std::multiplies<>());
  }
  return layout;
}

class TpuShapeResolver {
 public:
  TpuShapeResolver(const Declarations& declarations, const TpuHardware& hardware, ReportDiagnostics& diagnostics)
      : settings_(declarations.settings),
        declarations_(declarations),
        family_(hardware.family),
        diagnostics_(diagnostics),
        generation_(find_generation(hardware.family)),
        type_(hardware.declared_type) {
    if (generation_ != nullptr && generation_->units_per_chip == 0) generation_ = nullptr;
  }

  std::optional<SliceShape> resolve_shape(int peer_count) {
    resolve_chip_count();
    resolve_bounds();
    const int chips_per_host = find_chips_per_host(peer_count);
    const int host_count = find_host_count(chips_per_host, peer_count);
    if (host_count == 0 || chips_per_host == 0) {
      diagnostics_.add_problem(
          "unknown_shape",
          "the size of this {} slice is not declared: set TPU_ACCELERATOR_TYPE or the TPU bounds, or pod_type "
          "and chips_per_host under [slice]",
          family_);
      return std::nullopt;
    }
    if (host_count > kMaxHostsPerSlice || chips_per_host > kMaxChipsPerHost) {
      diagnostics_.add_problem("unknown_shape", "{} hosts of {} chips exceed the limit of {} hosts of {} chips",
                               host_count, chips_per_host, kMaxHostsPerSlice, kMaxChipsPerHost);
      return std::nullopt;
    }
    if (peer_count > 1 && peer_count != host_count && !settings_.hosts) {
      diagnostics_.add_problem(host_count == 1 ? "unknown_shape" : "invalid_value",
                               "the peer list has {} hosts, but the declared size requires {}", peer_count, host_count);
      // As a single-host slice, this host would be reported as intact regardless of its peers.
      if (host_count == 1) return std::nullopt;
    }
    return SliceShape{derive_pod_type(host_count, chips_per_host), derive_topology(host_count * chips_per_host),
                      host_count, chips_per_host};
  }

 private:
  void resolve_chip_count() {
    // Only a topology under [slice] can contradict the pod type, and it takes precedence.
    if (type_ && type_->size && generation_ != nullptr)
      slice_chip_count_ = count_pod_type_chips(*generation_, *type_->size);
    if (settings_.topology && slice_chip_count_ > 0 && slice_chip_count_ != settings_.topology->size()) type_.reset();
    topology_ = diagnostics_.select_first_valid(
        "topology",
        prepend_setting("[slice] topology", settings_.topology.transform(&Topology::to_string), declarations_.topology),
        [&](std::string_view text) {
          const Topology topology = parse_topology(text);
          if (type_ && generation_ != nullptr) count_chips(*generation_, *type_, topology);
          return generation_ != nullptr ? to_native_topology(*generation_, topology) : topology;
        });
    if (topology_) slice_chip_count_ = topology_->size();
  }

  void resolve_bounds() {
    for (const DeclaredBounds& bounds : declarations_.bounds) {
      if (bounds.hosts.empty() && bounds.chips_per_host.empty()) continue;
      try {
        const BoundsLayout layout = parse_bounds_layout(bounds, slice_chip_count_);
        if (!layout.grid) validate_single_bound(layout);
        if (bounds_.source.empty()) bounds_.grid = layout.grid;
        if (bounds_.host_count == 0) bounds_.host_count = layout.host_count;
        if (bounds_.chips_per_host == 0) bounds_.chips_per_host = layout.chips_per_host;
        bounds_.source += (bounds_.source.empty() ? "" : " and ") + bounds.source;
        // Given the chip count of the slice, either bound determines the other.
        if (slice_chip_count_ > 0 || (bounds_.host_count > 0 && bounds_.chips_per_host > 0)) return;
      } catch (const InputError& error) {
        diagnostics_.add_problem("invalid_value", "{} is ignored: {}", bounds.source, error.what());
      }
    }
  }

  // A single bound fits many slice sizes, so it must at least imply a valid number of chips per host.
  void validate_single_bound(const BoundsLayout& layout) const {
    if (slice_chip_count_ == 0 || generation_ == nullptr || generation_->chips_per_host == 0) return;
    const int chips_per_host = layout.host_count > 0 ? slice_chip_count_ / layout.host_count : layout.chips_per_host;
    if (chips_per_host < std::min(slice_chip_count_, generation_->chips_per_host) ||
        chips_per_host > generation_->max_single_host_chips) {
      throw InputError("no {} slice of {} has {} chips per host", family_, format_count(slice_chip_count_, "chip"),
                       chips_per_host);
    }
  }

  // Returns true if a slice of this generation and size can have `host_count` hosts.
  bool is_valid_host_count(int host_count) const {
    if (host_count == 0 || slice_chip_count_ == 0 || slice_chip_count_ % host_count != 0) return false;
    if (generation_ == nullptr || generation_->chips_per_host == 0) return true;
    return slice_chip_count_ / host_count == generation_->chips_per_host ||
           slice_chip_count_ / host_count == get_default_chips_per_host(*generation_, slice_chip_count_);
  }

  int find_chips_per_host(int peer_count) {
    const auto record_source = [&](int chip_count, std::string source) {
      return diagnostics_.record_origin("chips per host", chip_count, std::move(source));
    };
    if (settings_.chips_per_host) return record_source(*settings_.chips_per_host, "[slice] chips_per_host");
    const bool is_size_configured = slice_chip_count_ > 0 && (settings_.pod_type || settings_.topology);
    if (settings_.hosts && (is_size_configured || is_valid_host_count(*settings_.hosts)))
      return record_source(slice_chip_count_ / *settings_.hosts, "[slice] hosts");
    if (bounds_.chips_per_host > 0) return record_source(bounds_.chips_per_host, bounds_.source);
    if (bounds_.host_count > 0 && slice_chip_count_ > 0)
      return record_source(slice_chip_count_ / bounds_.host_count, bounds_.source);
    if (const auto& machine = declarations_.machine)
      return record_source(
          slice_chip_count_ > 0 ? std::min(slice_chip_count_, machine->chip_count) : machine->chip_count,
          "the machine type " + machine->name);
    if (is_valid_host_count(peer_count)) return record_source(slice_chip_count_ / peer_count, "the peer list");
    if (generation_ == nullptr || generation_->chips_per_host == 0 || slice_chip_count_ == 0) return 0;
    return record_source(get_default_chips_per_host(*generation_, slice_chip_count_), "the default for " + family_);
  }

  int find_host_count(int chips_per_host, int peer_count) {
    const auto record_source = [&](int host_count, std::string source) {
      return diagnostics_.record_origin("hosts", host_count, std::move(source));
    };
    if (settings_.hosts) return record_source(*settings_.hosts, "[slice] hosts");
    if (slice_chip_count_ > 0 && chips_per_host > 0)
      return record_source(((slice_chip_count_ - 1) / chips_per_host) + 1,
                           format_count(slice_chip_count_, "chip") + " in total");
    if (bounds_.host_count > 0) return record_source(bounds_.host_count, bounds_.source);
    if (declarations_.machine && declarations_.machine->is_single_host_only)
      return record_source(1, "the machine type " + declarations_.machine->name);
    return peer_count == 0 ? 0 : record_source(peer_count, "the peer list");
  }

  std::string derive_pod_type(int host_count, int chips_per_host) {
    // If [slice] overrides the size, the detected pod type would state a wrong chip count.
    const bool is_size_overridden = (settings_.hosts || settings_.chips_per_host) && slice_chip_count_ > 0 &&
                                    host_count * chips_per_host != slice_chip_count_;
    if (type_ && (settings_.pod_type || !is_size_overridden)) return type_->to_string();
    const AcceleratorType type = generation_ != nullptr ? make_pod_type(*generation_, host_count * chips_per_host)
                                                        : AcceleratorType{family_, host_count * chips_per_host};
    return diagnostics_.record_origin("pod type", type.to_string(), "the generation and the number of chips");
  }

  std::optional<std::string> derive_topology(int chip_count) {
    if (topology_) return topology_->size() == chip_count ? std::optional(topology_->to_string()) : std::nullopt;
    if (bounds_.grid && bounds_.grid->size() == chip_count) {
      return diagnostics_.record_origin(
          "topology",
          (generation_ != nullptr ? to_native_topology(*generation_, *bounds_.grid) : *bounds_.grid).to_string(),
          bounds_.source);
    }
    // If the size has several topologies, the topology remains unknown.
    const auto candidates =
        generation_ != nullptr ? list_topologies(*generation_, chip_count) : std::vector<Topology>{};
    if (candidates.size() != 1) return std::nullopt;
    return diagnostics_.record_origin("topology", candidates.front().to_string(), "the only topology of this size");
  }

  const SliceSettings& settings_;
  const Declarations& declarations_;
  std::string family_;
  ReportDiagnostics& diagnostics_;
  const Generation* generation_;
  std::optional<AcceleratorType> type_;
  std::optional<Topology> topology_;
  BoundsLayout bounds_;
  int slice_chip_count_ = 0;
};

}  // namespace

std::optional<TpuHardware> identify_tpus(const Declarations& declarations, const std::vector<Chip>& chips,
                                         ReportDiagnostics& diagnostics) {
  const auto& configured_type = declarations.settings.pod_type;
  if (configured_type && !configured_type->is_tpu()) return std::nullopt;
  const auto type = diagnostics.select_first_valid(
      "pod type",
      prepend_setting("[slice] pod_type", configured_type.transform(&AcceleratorType::to_string),
                      declarations.pod_type),
      parse_tpu_pod_type);
  if (type) return TpuHardware{type->family, type};
  if (declarations.machine && declarations.machine->generation->kind == ChipKind::kTpu)
    return TpuHardware{std::string(declarations.machine->generation->name)};
  if (const auto labeled_type =
          diagnostics.select_first_valid("generation", declarations.generation, parse_accelerator_type))
    return TpuHardware{labeled_type->family};
  const auto tpu = std::ranges::find(chips, ChipKind::kTpu, &Chip::kind);
  if (tpu == chips.end()) return std::nullopt;
  return TpuHardware{tpu->model == kUnknownModel ? "tpu" : tpu->model};
}

std::optional<SliceShape> derive_tpu_shape(const Declarations& declarations, const TpuHardware& hardware,
                                           int peer_count, ReportDiagnostics& diagnostics) {
  return TpuShapeResolver(declarations, hardware, diagnostics).resolve_shape(peer_count);
}

}  // namespace slicewatch
