#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "model/label_index.h"
#include "model/request.h"

namespace slicewatch {

// The hosts of one subcluster and the bundles assigned to them. A bundle stays on its host until the host is removed or
// a request earlier in SchedulingOrder preempts it. After `place_bundles` has completed, no unplaced bundle would fit
// even if every later request were preempted. Hosts and slices are identified by dense id.
class BundlePool {
 public:
  // Fills small slices before large slices, and one slice at a time.
  struct PackingOrder {
    int slice_size = 0;
    DenseId slice = 0;  // 0 unless the slice has several hosts
    DenseId host = 0;

    auto operator<=>(const PackingOrder&) const = default;
  };
  struct HostCapacity {
    std::shared_ptr<const Report> report;
    PackingOrder packing;
    Resources resources;

    bool operator==(const HostCapacity&) const = default;
  };
  struct PlacementContext {
    const LabelIndex& label_index;
    // Returns true if a request with the given order may not use the host's chips.
    std::function<bool(const Report&, SchedulingOrder)> is_blocked;
    bool excludes_simulated = false;  // if true, simulated hosts get only the bundles that select them
    std::int64_t& budget;             // the number of hosts that may still be examined
  };
  // The identical bundles of one request, which are placed in a single scan of the hosts.
  struct BundleGroup {
    SchedulingOrder order;
    const Bundle* bundle = nullptr;
    std::size_t size = 0;
    std::set<std::size_t> unplaced;
    bool has_scanned_all = false;  // if true, only the hosts in `changed_hosts_` are candidates
    bool was_blocked = false;
  };
  struct PlacementChanges {
    std::set<SchedulingOrder> requests;
    std::set<std::string> host_ids;  // the hosts that gained or lost a bundle with chips
  };

  void put_host(HostCapacity capacity);
  void remove_host(DenseId host);
  // `host` must be in the pool. A silent host keeps its bundles but gets no new bundles.
  void set_host_silent(DenseId host, bool is_silent);
  // Adds `request` or replaces the request with the same order. Bundle i is assigned to `previous_hosts[i]` if it fits.
  void put_request(const SharedRequest& request, std::span<const std::optional<DenseId>> previous_hosts);
  void remove_request(SchedulingOrder order);

  bool has_work() const { return is_dirty_ && !unmet_requests_.empty(); }
  // Stops when `context.budget` is exhausted. The next call does the remaining work.
  void place_bundles(const PlacementContext& context);
  // Must be called when `is_blocked` may return false for more hosts.
  void retry_blocked_bundles();
  PlacementChanges take_changes() { return std::exchange(changes_, {}); }

  PlacedRequest get_placement(SchedulingOrder order) const;
  // Shares of remaining resources omit the chips of awaited hosts and, if `excludes_simulated`, simulated hosts.
  std::vector<Allocation> list_allocations(SchedulingOrder order, const std::function<bool(const Report&)>& is_awaited,
                                           bool excludes_simulated) const;
  std::span<const BundleGroup> get_groups(SchedulingOrder order) const { return requests_.at(order).groups; }
  // Returns the earliest requester with a bundle on the host's chips, or the empty string. `host_id` detects a dense id
  // that was reused for another host before the pool was updated.
  std::string_view find_chip_requester(DenseId host, std::string_view host_id) const;
  bool empty() const { return hosts_.empty() && requests_.empty(); }

 private:
  struct BundleRef {
    SchedulingOrder order;
    std::size_t index = 0;

    auto operator<=>(const BundleRef&) const = default;
  };
  struct HostAllocation {
    HostCapacity capacity;
    Resources used;
    std::vector<BundleRef> bundles;  // sorted

    Resources get_free_resources() const { return capacity.resources - used; }
  };
  using HostList = std::vector<HostAllocation*>;
  // Hosts with equal keys are interchangeable without preemption. The fields are the free resources with memory rounded
  // up, the slice size, and the placement costs without and with chips.
  using HostKey = std::tuple<Resources, int, int, int>;
  struct RequestState {
    SharedRequest request;
    std::vector<BundleGroup> groups;
    std::vector<std::size_t> group_by_bundle;
    HostList host_by_bundle;  // null for an unplaced bundle
  };

  const Bundle& get_bundle(BundleRef ref) const { return requests_.at(ref.order).request->spec.bundles[ref.index]; }
  void assign_bundle(BundleRef ref, HostAllocation& host);
  void evict_bundle(BundleRef ref);
  // Must be called with false before modifying `host`, and with true afterwards.
  void update_host_index(const HostAllocation& host, bool is_present);
  void mark_host_changed(HostAllocation& host);

  // Defined in bundle_placement.cpp.
  static int get_placement_cost(const HostAllocation& host, bool needs_chips);
  bool can_place(const HostAllocation& host, BundleGroup& group, const PlacementContext& context,
                 bool may_preempt) const;
  void place_on_any_host(BundleGroup& group, const PlacementContext& context);
  HostList find_free_hosts(BundleGroup& group, const SparseBitset& eligible, const PlacementContext& context);
  HostList find_preemption_candidates(BundleGroup& group, const SparseBitset& eligible,
                                      const PlacementContext& context) const;
  void place_group(BundleGroup& group, const HostList& hosts, const PlacementContext& context);
  void fill_hosts(BundleGroup& group, const HostList& hosts, const PlacementContext& context, bool may_preempt);
  bool fits_on_host(const HostAllocation& host, const BundleGroup& group, bool may_preempt) const;
  void evict_until_fits(HostAllocation& host, const Resources& required);

  std::unordered_map<DenseId, HostAllocation> hosts_;
  SparseBitset all_hosts_;
  SparseBitset silent_hosts_;
  std::map<HostKey, std::map<DenseId, SparseBitset>> host_index_;  // by key, then by slice
  std::map<SchedulingOrder, RequestState> requests_;
  std::set<SchedulingOrder> unmet_requests_;  // the requests with unplaced bundles
  std::set<HostAllocation*> changed_hosts_;   // the hosts whose available resources may have increased
  std::int64_t remaining_request_count_ = 0;  // the requests with `include_remaining`
  bool is_dirty_ = false;
  PlacementChanges changes_;
};

}  // namespace slicewatch
