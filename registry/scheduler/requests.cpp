// The lifecycle of capacity requests and their queries. request_placement.cpp connects the pools to the fleet.

#include "registry/scheduler/requests.h"

#include <ranges>

namespace slicewatch {
namespace {

void check_immutable_fields(const Request& existing, const RequestSpec& spec) {
  const auto check_equal = [&](std::string_view field, const auto& old_value, const auto& new_value) {
    if (old_value == new_value) return;
    throw OperationError(OperationError::kConflict,
                         R"({} of the request {} is "{}" and cannot change to "{}": cancel the request first)", field,
                         existing.requester, old_value, new_value);
  };
  check_equal("the subcluster", existing.spec.subcluster, spec.subcluster);
  check_equal("the priority", to_string(existing.spec.priority), to_string(spec.priority));
  check_equal("`remaining`", existing.spec.include_remaining, spec.include_remaining);
}

// Returns, for each of `bundles`, the host id of an equal bundle at any index of `previous`, or the empty string.
std::vector<std::string> find_previous_hosts(const PlacedRequest& previous, const std::vector<Bundle>& bundles) {
  std::multimap<Bundle, std::string> placements;
  for (const auto& [bundle, host_id] : std::views::zip(previous.request->spec.bundles, previous.host_ids)) {
    if (!host_id.empty()) placements.emplace(bundle, host_id);
  }
  std::vector<std::string> host_ids;
  for (const Bundle& bundle : bundles) {
    const auto match = placements.lower_bound(bundle);
    host_ids.push_back(match != placements.end() && match->first == bundle ? placements.extract(match).mapped() : "");
  }
  return host_ids;
}

struct QuotaUsage {
  std::int64_t bundle_count = 0;
  std::int64_t distinct_bundle_count = 0;
  std::int64_t selector_bytes = 0;
};

QuotaUsage measure_usage(const RequestSpec& spec) {
  const std::set distinct_bundles(std::from_range, spec.bundles);
  std::size_t selector_bytes = 0;
  for (const Bundle& bundle : distinct_bundles) selector_bytes += bundle.selector.estimate_bytes();
  return {std::ssize(spec.bundles), std::ssize(distinct_bundles), static_cast<std::int64_t>(selector_bytes)};
}

}  // namespace

bool Requests::put_request(const std::string& requester, const RequestSpec& spec, const Caller& caller, Time now) {
  const auto entry = requests_.find(requester);
  const SharedRequest existing = entry == requests_.end() ? nullptr : entry->second;
  if (existing) caller.check_can_modify("request", requester, existing->owner);
  if (existing) check_immutable_fields(*existing, spec);
  if (existing && existing->spec == spec) {
    leases_.renew_lease(requester, spec.ttl, now);
    return false;
  }
  const std::string& owner = existing ? existing->owner : caller.name;
  request_quota_.check_increase(owner, existing ? 0 : 1, fleet_.get_config().max_requests_per_token);
  for (const Bundle& bundle : spec.bundles) check_selector_values("a selector has", bundle.selector.count_values());
  const QuotaUsage usage = measure_usage(spec);
  const QuotaUsage old_usage = existing ? measure_usage(existing->spec) : QuotaUsage();
  bundle_quota_.check_increase(owner, usage.bundle_count - old_usage.bundle_count, kMaxBundlesPerToken);
  distinct_bundle_quota_.check_increase(owner, usage.distinct_bundle_count - old_usage.distinct_bundle_count,
                                        kMaxDistinctBundlesPerToken);
  selector_quota_.check_increase(owner, usage.selector_bytes - old_usage.selector_bytes, kMaxSelectorBytesPerToken);

  Request request = existing ? *existing : Request{requester, caller.name, {}, arrival_counter_.increment_value(), now};
  request.spec = spec;
  PlacedRequest placed{std::make_shared<const Request>(std::move(request))};
  if (existing)
    placed.host_ids =
        find_previous_hosts(pools_.at(spec.subcluster).get_placement(existing->get_scheduling_order()), spec.bundles);
  add_request(placed, now);
  return !existing;
}

void Requests::add_request(const PlacedRequest& placed, Time now) {
  const Request& request = *placed.request;
  if (const auto previous = std::exchange(requests_[request.requester], placed.request)) update_quotas(*previous, -1);
  update_quotas(request, 1);
  const auto hosts = placed.host_ids | std::views::transform(std::bind_front(&Requests::find_dense_id, this));
  get_mutable_pool(request.spec.subcluster).put_request(placed.request, std::ranges::to<std::vector>(hosts));
  leases_.renew_lease(request.requester, request.spec.ttl, now);
}

void Requests::update_quotas(const Request& request, int sign) {
  const QuotaUsage usage = measure_usage(request.spec);
  request_quota_.add_usage(request.owner, sign);
  bundle_quota_.add_usage(request.owner, sign * usage.bundle_count);
  distinct_bundle_quota_.add_usage(request.owner, sign * usage.distinct_bundle_count);
  selector_quota_.add_usage(request.owner, sign * usage.selector_bytes);
}

void Requests::cancel_request(const std::string& requester, const Caller& caller) {
  const auto entry = requests_.find(requester);
  if (entry == requests_.end()) return;
  caller.check_can_modify("request", requester, entry->second->owner);
  remove_request(requester);
}

void Requests::remove_request(const std::string& requester) {
  const SharedRequest request = requests_.extract(requester).mapped();
  get_mutable_pool(request->spec.subcluster).remove_request(request->get_scheduling_order());
  update_quotas(*request, -1);
  leases_.remove_lease(requester);
  pending_writes_.requests[requester] = std::nullopt;
}

void Requests::restore_records(const SchedulerRecords& stored, Time now) {
  for (const auto& [requester, placed] : stored.requests) {
    if (placed) add_request(*placed, now);
  }
}

void Requests::expire_leases(Time now, bool should_renew_all) {
  if (should_renew_all) leases_.renew_all(now);
  while (const auto requester = leases_.find_first_expired(now)) remove_request(*requester);
}

RequestView Requests::get_summary(const SharedRequest& request) const {
  RequestView summary{request, leases_.get_expiry(request->requester)};
  for (const auto& group : pools_.at(request->spec.subcluster).get_groups(request->get_scheduling_order()))
    summary.unmet_count += group.unplaced.size();
  return summary;
}

RequestView Requests::get_view(const std::string& requester) const {
  const auto entry = requests_.find(requester);
  if (entry == requests_.end())
    throw OperationError(OperationError::kNotFound,
                         "there is no request {}: it was cancelled, expired or never existed", quote_text(requester));
  const SharedRequest& request = entry->second;
  const BundlePool& pool = pools_.at(request->spec.subcluster);
  const auto is_awaited = [&](const Report& report) { return queue_.is_awaited(report); };
  RequestView view = get_summary(request);
  view.allocations = pool.list_allocations(request->get_scheduling_order(), is_awaited, excludes_simulated_);
  return view;
}

Page<RequestView> Requests::list_requests(const PageRequest& page_request) const {
  const auto make_item = [&](const SharedRequest& request) { return std::optional(get_summary(request)); };
  return read_page<RequestView>(requests_, page_request, make_item, [](const RequestView& /*request*/) { return 1; });
}

void Requests::add_demand(Demand& demand) const {
  for (const auto& [requester, request] : requests_) {
    const std::string& subcluster = request->spec.subcluster;
    auto& bundle_demand = demand[subcluster].bundles;
    for (const auto& group : pools_.at(subcluster).get_groups(request->get_scheduling_order())) {
      const auto& [resources, selector] = *group.bundle;
      auto& amounts = bundle_demand[{resources, selector.replace_key_terms(kSubclusterLabel, subcluster)}];
      amounts.requested_count += group.size;
      amounts.unmet_count += group.unplaced.size();
    }
  }
}

}  // namespace slicewatch
