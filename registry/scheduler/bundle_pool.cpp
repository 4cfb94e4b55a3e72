// The state of a BundlePool and its queries. The placement policy is in bundle_placement.cpp.

#include "registry/scheduler/bundle_pool.h"

#include <algorithm>

namespace slicewatch {

void BundlePool::put_host(HostCapacity capacity) {
  HostAllocation& host = hosts_[capacity.packing.host];
  all_hosts_.set(capacity.packing.host, true);
  if (host.capacity == capacity) return;
  if (host.capacity.report) update_host_index(host, false);
  host.capacity = std::move(capacity);
  update_host_index(host, true);
  for (const BundleRef ref : std::vector(host.bundles)) {
    if (!get_bundle(ref).selector.matches(host.capacity.report->labels)) evict_bundle(ref);
  }
  evict_until_fits(host, {});
  mark_host_changed(host);
}

void BundlePool::set_host_silent(DenseId host, bool is_silent) {
  if (silent_hosts_.contains(host) == is_silent) return;
  silent_hosts_.set(host, is_silent);
  if (!is_silent && !unmet_requests_.empty()) mark_host_changed(hosts_.at(host));
}

void BundlePool::remove_host(DenseId host) {
  const auto entry = hosts_.find(host);
  if (entry == hosts_.end()) return;
  while (!entry->second.bundles.empty()) evict_bundle(entry->second.bundles.back());
  update_host_index(entry->second, false);
  all_hosts_.set(host, false);
  silent_hosts_.set(host, false);
  changed_hosts_.erase(&entry->second);
  hosts_.erase(entry);
}

void BundlePool::put_request(const SharedRequest& request, std::span<const std::optional<DenseId>> previous_hosts) {
  const SchedulingOrder order = request->get_scheduling_order();
  const std::vector<Bundle>& bundles = request->spec.bundles;
  remove_request(order);
  RequestState& state = requests_[order] = {.request = request, .host_by_bundle = HostList(bundles.size())};
  remaining_request_count_ += request->spec.include_remaining ? 1 : 0;
  // Bundles with a selector or with more chips are placed first, because fewer hosts can take them.
  const auto make_sort_key = [](const Bundle& bundle) {
    return std::tuple(!bundle.selector.empty(), bundle.resources - bundle.resources.exclude_chips(), bundle);
  };
  std::map<decltype(make_sort_key(Bundle())), std::set<std::size_t>, std::greater<>> groups;
  for (std::size_t index = 0; index < bundles.size(); ++index) groups[make_sort_key(bundles[index])].insert(index);
  state.group_by_bundle.resize(bundles.size());
  for (auto& [sort_key, indexes] : groups) {
    for (const std::size_t index : indexes) state.group_by_bundle[index] = state.groups.size();
    state.groups.push_back({order, &bundles[*indexes.begin()], indexes.size(), std::move(indexes)});
    unmet_requests_.insert(order);
  }
  for (std::size_t index = 0; index < previous_hosts.size(); ++index) {
    const std::optional<DenseId> dense_id = previous_hosts[index];
    const auto host = dense_id ? hosts_.find(*dense_id) : hosts_.end();
    if (host != hosts_.end() && host->second.get_free_resources().can_satisfy(bundles[index].resources) &&
        bundles[index].selector.matches(host->second.capacity.report->labels))
      assign_bundle({order, index}, host->second);
  }
  changes_.requests.insert(order);
  is_dirty_ = true;
}

void BundlePool::remove_request(SchedulingOrder order) {
  const auto entry = requests_.find(order);
  if (entry == requests_.end()) return;
  for (std::size_t index = 0; index < entry->second.host_by_bundle.size(); ++index) {
    if (entry->second.host_by_bundle[index] != nullptr) evict_bundle({order, index});
  }
  remaining_request_count_ -= entry->second.request->spec.include_remaining ? 1 : 0;
  unmet_requests_.erase(order);
  changes_.requests.erase(order);
  requests_.erase(entry);
}

void BundlePool::assign_bundle(BundleRef ref, HostAllocation& host) {
  RequestState& state = requests_.at(ref.order);
  BundleGroup& group = state.groups[state.group_by_bundle[ref.index]];
  group.unplaced.erase(ref.index);
  state.host_by_bundle[ref.index] = &host;
  update_host_index(host, false);
  host.bundles.insert(std::ranges::upper_bound(host.bundles, ref), ref);
  host.used += group.bundle->resources;
  update_host_index(host, true);
  changes_.requests.insert(ref.order);
  if (group.bundle->resources.has_chips()) changes_.host_ids.insert(host.capacity.report->host_id);
}

void BundlePool::evict_bundle(BundleRef ref) {
  RequestState& state = requests_.at(ref.order);
  BundleGroup& group = state.groups[state.group_by_bundle[ref.index]];
  HostAllocation& host = *std::exchange(state.host_by_bundle[ref.index], nullptr);
  group.unplaced.insert(ref.index);
  group.has_scanned_all = false;
  unmet_requests_.insert(ref.order);
  update_host_index(host, false);
  host.bundles.erase(std::ranges::lower_bound(host.bundles, ref));
  host.used -= group.bundle->resources;
  update_host_index(host, true);
  changes_.requests.insert(ref.order);
  if (group.bundle->resources.has_chips()) changes_.host_ids.insert(host.capacity.report->host_id);
  mark_host_changed(host);
}

void BundlePool::update_host_index(const HostAllocation& host, bool is_present) {
  const PackingOrder& packing = host.capacity.packing;
  Resources available = host.get_free_resources();
  // The memory of machines of the same type differs by a few pages.
  available[Resource::kMemory] = (available[Resource::kMemory] + kGibibyte - 1) / kGibibyte * kGibibyte;
  const HostKey key{available, packing.slice_size, get_placement_cost(host, false), get_placement_cost(host, true)};
  const auto bucket = host_index_.try_emplace(key).first;
  const auto slice = bucket->second.try_emplace(packing.slice).first;
  slice->second.set(packing.host, is_present);
  if (slice->second.empty()) bucket->second.erase(slice);
  if (bucket->second.empty()) host_index_.erase(bucket);
}

void BundlePool::mark_host_changed(HostAllocation& host) {
  if (!unmet_requests_.empty()) changed_hosts_.insert(&host);
  is_dirty_ = true;
}

PlacedRequest BundlePool::get_placement(SchedulingOrder order) const {
  const RequestState& state = requests_.at(order);
  PlacedRequest placed{state.request};
  for (const HostAllocation* host : state.host_by_bundle)
    placed.host_ids.push_back(host == nullptr ? "" : host->capacity.report->host_id);
  return placed;
}

std::vector<Allocation> BundlePool::list_allocations(SchedulingOrder order,
                                                     const std::function<bool(const Report&)>& is_awaited,
                                                     bool excludes_simulated) const {
  const RequestState& state = requests_.at(order);
  const RequestSpec& spec = state.request->spec;
  SparseBitset assigned_hosts;
  for (const HostAllocation* host : state.host_by_bundle) {
    if (host != nullptr) assigned_hosts.set(host->capacity.packing.host, true);
  }
  const SparseBitset& dense_ids = spec.include_remaining ? all_hosts_ : assigned_hosts;
  std::vector<Allocation> allocations;
  allocations.reserve(dense_ids.size());
  for (const DenseId dense_id : dense_ids) {
    const HostAllocation& host = hosts_.at(dense_id);
    Allocation allocation{host.capacity.report};
    if (spec.include_remaining && !(excludes_simulated && is_simulated(*allocation.host)))
      allocation.resources = host.get_free_resources().divide_evenly(remaining_request_count_);
    if (allocation.resources.has_chips() && is_awaited(*allocation.host))
      allocation.resources = allocation.resources.exclude_chips();
    for (const BundleRef ref : std::ranges::equal_range(host.bundles, order, {}, &BundleRef::order)) {
      allocation.bundle_indexes.push_back(ref.index);
      allocation.resources += spec.bundles[ref.index].resources;
    }
    if (!allocation.resources.empty()) allocations.push_back(std::move(allocation));
  }
  return allocations;
}

std::string_view BundlePool::find_chip_requester(DenseId host, std::string_view host_id) const {
  const auto entry = hosts_.find(host);
  if (entry == hosts_.end() || entry->second.capacity.report->host_id != host_id) return {};
  for (const BundleRef ref : entry->second.bundles) {
    if (get_bundle(ref).resources.has_chips()) return requests_.at(ref.order).request->requester;
  }
  return {};
}

}  // namespace slicewatch
