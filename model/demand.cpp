#include "model/demand.h"

#include "model/accelerator_type.h"

namespace slicewatch {

std::optional<HostShape> HostShape::from_report(const Report& host) {
  if (!host.slice && !host.chips.empty()) return std::nullopt;
  HostShape shape{.subcluster = std::string(get_subcluster(host))};
  shape.resources[Resource::kCpus] = host.cpu_count * kMilliCpus;
  shape.resources[Resource::kMemory] = host.memory_bytes - (host.memory_bytes % kGibibyte);
  if (!host.slice) return shape;

  const SliceShape& slice = host.slice->shape;
  shape.pod_type = slice.pod_type;
  shape.topology = slice.topology.value_or("");
  shape.hosts_per_slice = slice.host_count;
  const AcceleratorType type = parse_accelerator_type(slice.pod_type);
  ChipKind kind = host.chips.empty() ? ChipKind::kGpu : host.chips.front().kind;
  if (const Generation* generation = type.get_generation()) kind = generation->kind;
  shape.resources[get_chip_resource(type.is_tpu() ? ChipKind::kTpu : kind)] = slice.chips_per_host;
  return shape;
}

std::string HostShape::get_id() const {
  return compute_fingerprint(
      fmt::format("{} {} {} {} {}", subcluster, pod_type, topology, hosts_per_slice, resources.to_string()));
}

}  // namespace slicewatch
