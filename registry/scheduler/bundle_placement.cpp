// The placement and preemption policy of BundlePool.

#include <algorithm>

#include "model/filter.h"
#include "registry/scheduler/bundle_pool.h"

namespace slicewatch {
namespace {

// Up to these counts of eligible or changed hosts, each host is tried directly instead of searching `host_index_`.
constexpr std::size_t kMaxEligibleHostsToScan = 8;
constexpr std::size_t kMaxChangedHostsToScan = 500;
// The cost of evaluating a selector. One unit of the budget corresponds to examining one host.
constexpr std::int64_t kSelectorBaseCost = 20;
constexpr std::size_t kHostsPerSelectorCostUnit = 1000;

}  // namespace

// The lowest cost is preferred: packing keeps other slices ready, and hosts with chips that are not idle are used last.
int BundlePool::get_placement_cost(const HostAllocation& host, bool needs_chips) {
  const std::vector<Chip>& chips = host.capacity.report->chips;
  if (needs_chips ? host.used.has_chips() : chips.empty()) return 0;
  return std::ranges::all_of(chips, [](const Chip& chip) { return chip.use == ChipUse::kIdle; }) ? 1 : 2;
}

void BundlePool::place_bundles(const PlacementContext& context) {
  bool is_complete = true;
  HostList changed_hosts;
  // A preempted request has a later order, so this loop still visits it.
  for (auto order = unmet_requests_.begin(); order != unmet_requests_.end();) {
    bool is_unmet = false;
    for (BundleGroup& group : requests_.at(*order).groups) {
      if (group.unplaced.empty()) continue;
      if (context.budget <= 0) {
        group.has_scanned_all = is_complete = false;
      } else if (!std::exchange(group.has_scanned_all, true) || changed_hosts_.size() > kMaxChangedHostsToScan) {
        place_on_any_host(group, context);
      } else {
        if (changed_hosts.size() != changed_hosts_.size()) changed_hosts.assign_range(changed_hosts_);
        context.budget -= std::ssize(changed_hosts) * (1 + std::ssize(group.bundle->selector.get_terms()));
        place_group(group, changed_hosts, context);
      }
      is_unmet = is_unmet || !group.unplaced.empty();
    }
    order = is_unmet ? std::next(order) : unmet_requests_.erase(order);
  }
  changed_hosts_.clear();
  is_dirty_ = !is_complete;
}

// Uses free resources first, then preemption.
void BundlePool::place_on_any_host(BundleGroup& group, const PlacementContext& context) {
  const Selector& selector = group.bundle->selector;
  const SparseBitset eligible =
      (selector.empty() ? all_hosts_ : all_hosts_ & context.label_index.select_hosts(selector)) - silent_hosts_;
  const std::size_t cost_per_value = 1 + (hosts_.size() / kHostsPerSelectorCostUnit);
  context.budget -= kSelectorBaseCost + static_cast<std::int64_t>((1 + selector.count_values()) * cost_per_value);
  if (eligible.size() <= kMaxEligibleHostsToScan) {
    HostList hosts;
    for (const DenseId host : eligible) hosts.push_back(&hosts_.at(host));
    place_group(group, hosts, context);
    return;
  }
  fill_hosts(group, find_free_hosts(group, eligible, context), context, false);
  if (!group.unplaced.empty()) fill_hosts(group, find_preemption_candidates(group, eligible, context), context, true);
}

// For each HostKey, returns at most one host per unplaced bundle.
auto BundlePool::find_free_hosts(BundleGroup& group, const SparseBitset& eligible, const PlacementContext& context)
    -> HostList {
  HostList hosts;
  context.budget -= std::ssize(host_index_);
  for (const auto& [key, slices] : host_index_) {
    if (!std::get<Resources>(key).can_satisfy(group.bundle->resources)) continue;
    const std::size_t limit = hosts.size() + group.unplaced.size();
    for (auto slice = slices.begin(); slice != slices.end() && hosts.size() < limit; ++slice) {
      for (auto host = slice->second.begin(); host != SparseBitset::end() && hosts.size() < limit;
           ++host, --context.budget) {
        if (eligible.contains(*host) && can_place(hosts_.at(*host), group, context, false))
          hosts.push_back(&hosts_.at(*host));
      }
    }
  }
  return hosts;
}

// Scans the requests from last to first for hosts where preemption lets a bundle fit, until there are enough hosts.
auto BundlePool::find_preemption_candidates(BundleGroup& group, const SparseBitset& eligible,
                                            const PlacementContext& context) const -> HostList {
  const Resources& required = group.bundle->resources;
  const auto uses_same_resource = [&](const BundleGroup& other) {
    const auto is_shared = [&](Resource kind) { return other.bundle->resources[kind] > 0 && required[kind] > 0; };
    return other.unplaced.size() < other.size && std::ranges::any_of(kResources, is_shared);
  };
  std::set<HostAllocation*> hosts;
  for (auto victim = requests_.rbegin(); victim->first > group.order && hosts.size() < group.unplaced.size();
       ++victim) {
    context.budget -= std::ssize(victim->second.groups);
    if (std::ranges::none_of(victim->second.groups, uses_same_resource)) continue;
    context.budget -= std::ssize(victim->second.host_by_bundle);
    for (HostAllocation* host : victim->second.host_by_bundle) {  // NOLINT(misc-const-correctness): result is mutable
      if (host != nullptr && eligible.contains(host->capacity.packing.host) && !hosts.contains(host) &&
          can_place(*host, group, context, true))
        hosts.insert(host);
    }
  }
  return {hosts.begin(), hosts.end()};
}

bool BundlePool::can_place(const HostAllocation& host, BundleGroup& group, const PlacementContext& context,
                           bool may_preempt) const {
  const Report& report = *host.capacity.report;
  const Bundle& bundle = *group.bundle;
  if (!fits_on_host(host, group, may_preempt) || silent_hosts_.contains(host.capacity.packing.host) ||
      !bundle.selector.matches(report.labels))
    return false;
  const bool is_blocked = (bundle.resources.has_chips() && context.is_blocked(report, group.order)) ||
                          (context.excludes_simulated && is_simulated(report) && !selects_simulated(bundle.selector));
  group.was_blocked = group.was_blocked || is_blocked;
  return !is_blocked;
}

void BundlePool::retry_blocked_bundles() {
  for (const SchedulingOrder order : unmet_requests_) {
    for (BundleGroup& group : requests_.at(order).groups) {
      if (!std::exchange(group.was_blocked, false)) continue;
      group.has_scanned_all = false;
      is_dirty_ = true;
    }
  }
}

void BundlePool::place_group(BundleGroup& group, const HostList& hosts, const PlacementContext& context) {
  fill_hosts(group, hosts, context, false);
  if (!group.unplaced.empty() && requests_.rbegin()->first != group.order) fill_hosts(group, hosts, context, true);
}

void BundlePool::fill_hosts(BundleGroup& group, const HostList& hosts, const PlacementContext& context,
                            bool may_preempt) {
  const Resources& required = group.bundle->resources;
  // The sort key prefers the host with the latest victim, then the lowest cost, then PackingOrder.
  using Candidate = std::pair<std::tuple<int, std::int64_t, int, PackingOrder>, HostAllocation*>;
  std::vector<Candidate> candidates;
  for (HostAllocation* host : hosts) {
    if (!can_place(*host, group, context, may_preempt)) continue;
    const auto victim = may_preempt && !host->bundles.empty() ? host->bundles.back().order : SchedulingOrder();
    const int cost = get_placement_cost(*host, required.has_chips());
    candidates.push_back({{-static_cast<int>(victim.priority), -victim.arrival, cost, host->capacity.packing}, host});
  }
  const auto best = std::span(candidates).first(std::min(candidates.size(), group.unplaced.size()));
  std::ranges::partial_sort(candidates, candidates.begin() + std::ssize(best), {}, &Candidate::first);
  for (const auto& [sort_key, host] : best) {
    while (!group.unplaced.empty() && fits_on_host(*host, group, may_preempt)) {
      evict_until_fits(*host, required);
      assign_bundle({group.order, *group.unplaced.begin()}, *host);
    }
  }
}

bool BundlePool::fits_on_host(const HostAllocation& host, const BundleGroup& group, bool may_preempt) const {
  Resources available = host.get_free_resources();
  for (auto ref = host.bundles.rbegin(); may_preempt && ref != host.bundles.rend() && ref->order > group.order; ++ref)
    available += get_bundle(*ref).resources;
  return available.can_satisfy(group.bundle->resources);
}

// Evicts from last to first, and only the bundles that use a resource of which less than `required` is free.
void BundlePool::evict_until_fits(HostAllocation& host, const Resources& required) {
  for (std::size_t index = host.bundles.size(); index-- > 0;) {
    const Resources available = host.get_free_resources();
    if (available.can_satisfy(required)) return;
    const Resources& used = get_bundle(host.bundles[index]).resources;
    const auto is_needed = [&](Resource kind) { return available[kind] < required[kind] && used[kind] > 0; };
    if (std::ranges::any_of(kResources, is_needed)) evict_bundle(host.bundles[index]);
  }
}

}  // namespace slicewatch
