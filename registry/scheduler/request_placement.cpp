// Passes host changes from the fleet to the bundle pools, and placements from the pools to the fleet.

#include <algorithm>

#include "registry/scheduler/requests.h"

namespace slicewatch {

std::optional<BundlePool::HostCapacity> Requests::get_host_capacity(const HostView& host) const {
  if (!host.report || host.state == HostState::kDead) return std::nullopt;
  const Report& report = *host.report;
  if (host.is_reserved() || fleet_.get_slices().find_effective_cordon(host) ||
      report.maintenance >= Maintenance::kImminent ||
      std::ranges::any_of(report.marks, [](const Mark& mark) { return mark.state != MarkState::kRepaired; }))
    return std::nullopt;
  const int slice_size = report.slice ? report.slice->shape.host_count : 0;
  const DenseId slice = slice_size > 1 ? fleet_.get_slices().find_slice_dense_id(host.dense_id).value_or(0) : 0;
  BundlePool::HostCapacity capacity{host.report, {slice_size, slice, host.dense_id}, Resources::from_report(report)};
  // The TPUs of a multi-host or unknown slice cannot be used separately.
  if (!report.slice || slice_size > 1) capacity.resources[Resource::kTpus] = 0;
  return capacity;
}

void Requests::apply_transition(const Transition<HostView>& transition) {
  const auto& [before, after] = transition;
  auto capacity = get_host_capacity(after);
  if (before.report && (!capacity || get_subcluster(*before.report) != get_subcluster(*after.report)))
    get_mutable_pool(std::string(get_subcluster(*before.report))).remove_host(before.dense_id);
  if (!capacity) return;
  BundlePool& pool = get_mutable_pool(std::string(get_subcluster(*after.report)));
  pool.put_host(std::move(*capacity));
  pool.set_host_silent(after.dense_id, after.state == HostState::kSilent);
}

BundlePool& Requests::get_mutable_pool(const std::string& subcluster) {
  dirty_pools_.insert(subcluster);
  return pools_[subcluster];
}

std::optional<DenseId> Requests::find_dense_id(std::string_view host_id) const {
  const Host* host = fleet_.find_host(host_id);
  return host == nullptr ? std::nullopt : std::optional(host->dense_id);
}

void Requests::set_simulated_excluded(bool is_excluded) {
  if (std::exchange(excludes_simulated_, is_excluded) && !is_excluded) retry_blocked_bundles();
}

bool Requests::has_work() const {
  return std::ranges::any_of(dirty_pools_, [&](const auto& subcluster) { return pools_.at(subcluster).has_work(); });
}

void Requests::place_bundles(std::int64_t& budget) {
  const auto is_blocked = [this](const Report& report, SchedulingOrder order) {
    return queue_.is_blocked_for(report, order) || is_in_reserved_slice(report);
  };
  const BundlePool::PlacementContext context{fleet_.get_label_index(), is_blocked, excludes_simulated_, budget};
  for (const std::string& subcluster : dirty_pools_) {
    if (BundlePool& pool = pools_.at(subcluster); pool.has_work()) pool.place_bundles(context);
  }
}

// A replacement host in a reserved slice may be unassigned, but the reservation needs that host at its next swap.
bool Requests::is_in_reserved_slice(const Report& report) const {
  if (!report.slice || report.slice->shape.host_count == 1) return false;
  const SharedVerdict slice = fleet_.find_slice_by_host(report.host_id);
  return slice && slice->is_reserved();
}

void Requests::retry_blocked_bundles() {
  for (const auto& [subcluster, pool] : pools_) get_mutable_pool(subcluster).retry_blocked_bundles();
}

bool Requests::publish_placements() {
  bool has_changed_hosts = false;
  for (const std::string& subcluster : std::exchange(dirty_pools_, {})) {
    BundlePool& pool = pools_.at(subcluster);
    const BundlePool::PlacementChanges changes = pool.take_changes();
    for (const SchedulingOrder order : changes.requests) {
      PlacedRequest placed = pool.get_placement(order);
      const std::string& requester = placed.request->requester;
      pending_writes_.requests[requester] = std::move(placed);
    }
    for (const std::string& host_id : changes.host_ids) {
      const auto host = find_dense_id(host_id);
      const std::string_view requester = host ? pool.find_chip_requester(*host, host_id) : "";
      fleet_.update_assignment(host_id, [&](HostAssignment& assignment) { assignment.requester = requester; });
    }
    has_changed_hosts = has_changed_hosts || !changes.host_ids.empty();
    if (pool.has_work()) dirty_pools_.insert(subcluster);
    if (pool.empty()) pools_.erase(subcluster);
  }
  return has_changed_hosts;
}

}  // namespace slicewatch
