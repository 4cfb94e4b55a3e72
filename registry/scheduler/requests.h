#pragma once

#include "registry/fleet/fleet.h"
#include "registry/scheduler/bundle_pool.h"
#include "registry/scheduler/leases.h"
#include "registry/scheduler/quota.h"
#include "registry/scheduler/reservation_queue.h"
#include "registry/scheduler/scheduler_records.h"

namespace slicewatch {

// Capacity requests, with one BundlePool per subcluster. Call RegistryState::reconcile_state before and after each
// modification. Rejected operations throw OperationError.
class Requests {
 public:
  Requests(Fleet& fleet, Counter& arrival_counter, const ReservationQueue& queue, SchedulerRecords& pending_writes)
      : fleet_(fleet), arrival_counter_(arrival_counter), queue_(queue), pending_writes_(pending_writes) {}

  // Creates or updates the request and renews its lease. Returns true if the request is new.
  bool put_request(const std::string& requester, const RequestSpec& spec, const Caller& caller, Time now);
  void cancel_request(const std::string& requester, const Caller& caller);

  RequestView get_view(const std::string& requester) const;
  // The returned views have no allocations.
  Page<RequestView> list_requests(const PageRequest& page_request) const;
  void add_demand(Demand& demand) const;

  // The remaining methods are for RegistryState. `restore_records` must follow the restored hosts' transitions.
  void restore_records(const SchedulerRecords& stored, Time now);
  void expire_leases(Time now, bool should_renew_all);
  void apply_transition(const Transition<HostView>& transition);
  // While `is_excluded`, a simulated host gets only the bundles that select it.
  void set_simulated_excluded(bool is_excluded);
  bool has_work() const;
  void place_bundles(std::int64_t& budget);
  void retry_blocked_bundles();
  // Propagates placement changes to the fleet and the pending writes. Returns true if a bundle with chips moved.
  bool publish_placements();

 private:
  static constexpr int kMaxRequests = 10'000;
  static constexpr int kMaxTotalBundles = 1'000'000;
  static constexpr int kMaxBundlesPerToken = 250'000;
  static constexpr int kMaxDistinctBundlesPerToken = 25'000;

  void add_request(const PlacedRequest& placed, Time now);
  void remove_request(const std::string& requester);
  void update_quotas(const Request& request, int sign);
  RequestView get_summary(const SharedRequest& request) const;
  std::optional<DenseId> find_dense_id(std::string_view host_id) const;
  // Creates the pool if necessary and adds it to `dirty_pools_`.
  BundlePool& get_mutable_pool(const std::string& subcluster);
  bool is_in_reserved_slice(const Report& report) const;
  // Returns nullopt if `host` may not have bundles.
  std::optional<BundlePool::HostCapacity> get_host_capacity(const HostView& host) const;

  Fleet& fleet_;
  Counter& arrival_counter_;
  const ReservationQueue& queue_;
  SchedulerRecords& pending_writes_;
  std::map<std::string, SharedRequest> requests_;  // by requester
  std::map<std::string, BundlePool> pools_;        // by subcluster
  std::set<std::string> dirty_pools_;
  Quota request_quota_{"requests", kMaxRequests};
  Quota bundle_quota_{"bundles", kMaxTotalBundles};
  Quota distinct_bundle_quota_{"distinct bundles", kMaxTotalBundles};
  Quota selector_quota_{"bytes of selectors in requests", kMaxSelectorBytes};
  bool excludes_simulated_ = false;
  Leases leases_;
};

}  // namespace slicewatch
