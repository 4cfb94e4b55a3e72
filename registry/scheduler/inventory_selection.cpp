// Resolves and validates the type, names and selectors of SliceRequirements against the inventory.

#include <algorithm>

#include "model/shape.h"
#include "registry/scheduler/slice_inventory.h"

namespace slicewatch {
namespace {

// In the unit of SliceInventory::get_search_cost.
constexpr std::size_t kHostsPerUnitOfSetOperation = 2000;
constexpr std::size_t kHostsPerUnitOfSliceSelection = 50;
constexpr std::int64_t kNameLookupCost = 10;

}  // namespace

SliceInventory::Selection::Selection(const SliceInventory& inventory, const SliceRequirements& requirements)
    : inventory_(inventory),
      requirements_(requirements),
      workers_(requirements),
      allows_simulated_(!requirements.names.empty() || selects_simulated(workers_.common_selector) ||
                        std::ranges::none_of(inventory.buckets_, [&](const auto& bucket) {
                          return !bucket.first.is_simulated &&
                                 requirements.filter.type->matches_pod_type(bucket.first.slice_class.pod_type);
                        })) {
  inventory_.search_cost_ += std::ssize(requirements.worker_selectors) + std::ssize(inventory.buckets_);
  for (const Selector& selector : requirements.worker_selectors)
    inventory_.search_cost_ += static_cast<std::int64_t>(selector.count_values());
}

const SparseBitset* SliceInventory::Selection::get_matching_slices(std::size_t slice_index, const BucketKey& key) {
  const bool is_uniform = workers_.ranges_by_selector.empty();
  if (workers_.common_selector.empty() && is_uniform) return nullptr;
  const int workers_per_host = is_uniform ? 1 : std::max(1, requirements_.get_workers_per_host(key.chips_per_host));
  const auto [groups, is_new] = matching_slices_.try_emplace(workers_per_host);
  if (is_new) {
    const SliceTable& slices = inventory_.slices_;
    groups->second = is_uniform ? std::vector{slices.select_slices(workers_.common_selector)}
                                : slices.select_groups(workers_, workers_per_host);
    const std::size_t host_count = slices.get_host_id_bound();
    const std::size_t value_count = workers_.common_selector.count_values() + workers_.count_values();
    const std::size_t cost = (value_count * (1 + (host_count / kHostsPerUnitOfSetOperation))) +
                             (groups->second.size() * host_count / kHostsPerUnitOfSliceSelection);
    inventory_.search_cost_ += static_cast<std::int64_t>(cost);
  }
  return &groups->second[is_uniform ? 0 : workers_.get_group_index(slice_index)];
}

auto SliceInventory::Selection::get_named_slices(std::size_t slice_index) -> const NamedSlices& {
  const auto [entry, is_new] = named_slices_.try_emplace(get_group_index(slice_index));
  auto& [group, slices] = *entry;
  if (!is_new) return slices;
  const auto& names = requirements_.names;
  std::set<DenseId> dense_ids;
  for (const std::string& name : names.empty() ? workers_.preferred_names[group] : std::set{names[slice_index]}) {
    for (const SharedVerdict& slice : inventory_.slices_.find_slices(name)) {
      if (dense_ids.insert(slice->dense_id).second) slices.emplace_back(BucketKey::from_verdict(*slice), slice);
    }
    inventory_.search_cost_ += kNameLookupCost;
  }
  inventory_.search_cost_ += kNameLookupCost * std::ssize(dense_ids);
  return slices;
}

void SliceInventory::validate_requirements(const SliceRequirements& requirements) const {
  const Filter& filter = requirements.filter;
  const auto is_live = [](const HostView& host) { return host.state != HostState::kDead; };
  for (const std::string& name : requirements.names) {
    std::vector<std::string> ids;
    for (const SharedVerdict& slice : slices_.find_slices(name)) {
      if (std::ranges::any_of(slice->hosts, is_live) && filter.matches(*slice)) ids.push_back(slice->id);
    }
    if (ids.size() > 1)
      throw InputError("{} slices are named {}. Use an id: {}", ids.size(), quote_text(name),
                       format_truncated_list(ids, 10));
  }
  std::expected<void, std::string> layout_result;
  for (const auto& [key, bucket] : buckets_) {
    if (!key.matches_type(requirements)) continue;
    layout_result = requirements.validate_layout(key.host_count, key.chips_per_host);
    if (layout_result) return;
  }
  // If the fleet has no slice of the type, the table of generations may determine the shape.
  const auto& type = filter.type;
  if (layout_result && type && type->get_generation() != nullptr && (type->size || filter.topology)) {
    try {
      const auto topology = filter.topology ? std::optional(parse_topology(*filter.topology)) : std::nullopt;
      const Shape shape = resolve_shape({*type, topology, requirements.chips_per_host});
      layout_result = requirements.validate_layout(shape.host_count, shape.chips_per_host);
    } catch (const InputError&) {
      return;
    }
  }
  if (!layout_result) throw InputError("{}", layout_result.error());
}

}  // namespace slicewatch
