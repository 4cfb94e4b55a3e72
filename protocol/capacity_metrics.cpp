#include "protocol/capacity_metrics.h"

#include <functional>

namespace slicewatch {

void write_capacity_metrics(MetricsWriter& writer, std::string_view prefix, Capacity::Groups groups,
                            bool include_reserved) {
  // Emits one empty group, because in PromQL a sum over no series is empty instead of 0.
  if (groups.empty()) groups[{}] = {};
  const auto add_family = [&](std::string_view name, std::string_view help, const auto& get_value) {
    writer.begin_gauge(fmt::format("{}{}", prefix, name), help);
    for (const auto& [key, amounts] : groups)
      writer.add_sample({{"subcluster", key.first}, {"model", key.second}}, std::invoke(get_value, amounts));
  };
  using Amounts = Capacity::Amounts;
  const auto add_families = [&](std::string_view name, std::string_view help, Resources Amounts::* field,
                                std::span<const Resource> resources) {
    for (const Resource resource : resources) {
      add_family(fmt::format("{}_{}", name, to_string(resource)), help,
                 [&](const Amounts& amounts) { return get_api_amount(amounts.*field, resource); });
    }
  };
  add_family("capacity_hosts", "Hosts that are not dead.", &Amounts::host_count);
  add_families("capacity", "Capacity of hosts that are not dead, excluding failed chips.", &Amounts::total, kResources);
  add_families("busy", "Capacity in use by a process.", &Amounts::busy, kChipResources);
  if (include_reserved) add_families("reserved", "Capacity in reservations.", &Amounts::reserved, kResources);
}

}  // namespace slicewatch
