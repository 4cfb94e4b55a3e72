#include "model/capacity.h"

namespace slicewatch {

Capacity::Amounts& Capacity::Amounts::operator+=(const Amounts& other) {
  host_count += other.host_count;
  total += other.total;
  busy += other.busy;
  reserved += other.reserved;
  return *this;
}

void Capacity::update_totals(const HostView& host, int sign) {
  if (!host.report) return;
  const Report& report = *host.report;
  const int weight = host.state == HostState::kDead ? 0 : sign;
  std::map<std::string_view, Amounts> amounts_by_model;
  Amounts& host_amounts = amounts_by_model[report.chips.empty() ? std::string_view() : report.chips.front().model];
  host_amounts.host_count = weight;
  host_amounts.total[Resource::kCpus] = kMilliCpus * weight * report.cpu_count;
  host_amounts.total[Resource::kMemory] = weight * report.memory_bytes;
  for (const Chip& chip : report.chips) {
    if (chip.health == Health::kFailed) continue;
    Amounts& amounts = amounts_by_model[chip.model];
    amounts.total[get_chip_resource(chip.kind)] += weight;
    if (chip.use == ChipUse::kBusy) amounts.busy[get_chip_resource(chip.kind)] += weight;
  }
  const SliceClass host_class = get_slice_class(report);
  for (auto& [model, amounts] : amounts_by_model) {
    if (host.is_reserved()) amounts.reserved = amounts.total;
    const auto entry = entries_.try_emplace({host_class, std::string(model)}).first;
    entry->second.amounts += amounts;
    entry->second.reference_count += sign;
    if (entry->second.reference_count == 0) entries_.erase(entry);
  }
}

Capacity::Groups Capacity::get_groups(const Filter& filter) const {
  Groups groups;
  for (const auto& [key, entry] : entries_) {
    if (filter.matches(key.first)) groups[{key.first.subcluster.value_or(""), key.second}] += entry.amounts;
  }
  return groups;
}

}  // namespace slicewatch
