#include "tests/support/scheduler_test.h"
#include "tests/unit/registry/property_random.h"

// Without the cast, RC_ASSERT evaluates both operands of && and ||.
#define ASSERT_PROPERTY(condition) RC_ASSERT(static_cast<bool>(condition))

namespace slicewatch {
namespace {

// Applies random operations, faults and restarts, and checks invariants through the public interface only.
class SchedulerModelChecker {
 public:
  explicit SchedulerModelChecker(std::map<std::string, int>& outcome_counts) : outcome_counts_(outcome_counts) {
    for (int slice_index = 0; slice_index < kSliceCount; ++slice_index) {
      for (int worker_id = 0; worker_id < get_slice_shape(slice_index).host_count; ++worker_id)
        fleet_.put_report(make_slice_host(slice_index, worker_id));
    }
  }

  void run_random_step() {
    const std::string id = fmt::format("n{}", pick_index(5));
    try {
      const int action = pick_index(20);
      if (action < 4) put_random_reservation(id);
      if (action == 4 || action == 5) fleet_.get_state().get_reservations().release_reservation(id, {"ann"});
      if (action == 6) fleet_.get_state().get_reservations().swap_slices(id, {}, {"ann"}, fleet_.get_time());
      if (action >= 7 && action < 10) put_random_request(id);
      if (action == 10) fleet_.get_state().get_requests().cancel_request(id, {"ann"});
      if (action >= 11 && action < 17) inject_host_change();
      if (action == 17 || action == 18) fleet_.advance_time(pick_item({500ms, 2000ms, 6000ms}));
      if (action == 19) restart_registry();
    } catch (const OperationError&) {
      ++outcome_counts_["rejected"];
    }
    fleet_.run_tick(0ms);
    const std::set<std::string> held_host_ids = check_reservations();
    check_requests(held_host_ids);
    check_capacity(held_host_ids);
  }

  void check_everything_expires() {
    // Twice the longest TTL: a queued reservation that is granted just before it expires gets a new TTL.
    fleet_.advance_time(121s, 500ms);
    ASSERT_PROPERTY(list_reservations().empty());
    ASSERT_PROPERTY(fleet_.get_state().get_requests().list_requests({}).items.empty());
    for (const HostView& host : list_hosts())
      ASSERT_PROPERTY(!host.assignment || (host.assignment->reservation + host.assignment->requester).empty());
    restart_registry();
    ASSERT_PROPERTY(list_reservations().empty());
    ASSERT_PROPERTY(fleet_.get_state().get_requests().list_requests({}).items.empty());
  }

 private:
  // The resources of the placed bundles, by host id and the scheduling order of their request.
  using BundleUsage = std::map<std::string, std::map<SchedulingOrder, Resources>>;

  static constexpr int kSliceCount = 8;
  static const SliceShape& get_slice_shape(int slice_index) {
    if (slice_index < 3) return kTwoHostV4;
    return slice_index < 7 ? kGpuHost : kThreeHostRack;
  }
  static std::string pick_subcluster() { return pick_item({"", "", "", "train"}); }
  static Selector pick_selector() { return Selector::parse(pick_item({"", "", "odd", "!odd"})); }
  static Priority pick_priority() { return static_cast<Priority>(pick_index(3)); }

  static Report make_slice_host(int slice_index, int worker_id) {
    Report host = make_host_report(fmt::format("h{}-{}", slice_index, worker_id), fmt::format("s{}", slice_index),
                                   worker_id, get_slice_shape(slice_index));
    if (slice_index % 4 == 2) host.labels.set(kSubclusterLabel, "train");
    if (slice_index % 2 == 1) host.labels.set("odd", "");
    return host;
  }

  void put_random_reservation(const std::string& id) {
    const Filter filter{parse_accelerator_type(pick_item({"v4", "h100", "gb200"})), std::nullopt, pick_subcluster(),
                        pick_selector()};
    fleet_.get_state().get_reservations().put_reservation(
        id, {{filter, std::nullopt, 1 + pick_index(2)}, pick_item({5s, 60s}), pick_priority(), pick_index(2) == 0},
        {"ann"}, fleet_.get_time());
  }

  void put_random_request(const std::string& id) {
    // Derives the immutable fields from `id`; otherwise nearly every update would be rejected.
    RequestSpec spec{
        {}, id == "n0" ? "train" : "", static_cast<Priority>(id.back() % 3), id > "n2", pick_item({5s, 60s})};
    for (int bundle_count = pick_index(5); bundle_count > 0; --bundle_count)
      spec.bundles.push_back(
          {Resources::parse(pick_item({"gpus=1", "gpus=3,cpus=1", "gpus=4", "cpus=3", "tpus=4"})), pick_selector()});
    fleet_.get_state().get_requests().put_request(id, spec, {"ann"}, fleet_.get_time());
  }

  void inject_host_change() {
    const int slice_index = pick_index(kSliceCount);
    Report host = make_slice_host(slice_index, pick_index(get_slice_shape(slice_index).host_count));
    const int action = pick_index(12);
    if (action == 0) host.chips[0].health = Health::kFailed;
    if (action == 1) host.chips[0].use = ChipUse::kBusy;
    if (action == 2) host.labels.set(kSubclusterLabel, "train");
    if (action == 3) host.slice = make_slice_host(pick_index(kSliceCount), 0).slice;
    if (action == 4) host.host_id += "-new";
    fleet_.put_report(host);
    if (action == 5 || action == 6) fleet_.heartbeating_hosts.erase(host.host_id);
    if (action == 7) fleet_->forget_host(host.host_id);
    fleet_.get_state().cordon_host(host.host_id, action == 8 ? std::make_shared<const Cordon>() : nullptr);
  }

  void restart_registry() {
    fleet_.run_tick(0ms);
    const auto list_versions = [&] {
      std::vector<std::string> versions;
      for (const ReservationView& view : list_reservations())
        versions.push_back(view.reservation->id + view.get_version());
      return versions;
    };
    const auto versions_before = list_versions();
    const auto heartbeating_hosts = fleet_.heartbeating_hosts;
    fleet_.restart_registry();
    ASSERT_PROPERTY(list_versions() == versions_before);
    fleet_.heartbeating_hosts = heartbeating_hosts;
  }

  std::vector<ReservationView> list_reservations() {
    return fleet_.get_state()
        .get_reservations()
        .list_reservations([](const Reservation& /*reservation*/) { return true; }, {})
        .items;
  }
  std::vector<HostView> list_hosts() { return fleet_->list_hosts({}, std::nullopt, "", {}).items; }

  std::set<std::string> check_reservations() {
    std::set<std::string> held_host_ids;
    std::set<std::int64_t> fences;
    for (const ReservationView& view : list_reservations()) {
      const Reservation& reservation = *view.reservation;
      ++outcome_counts_[std::string(to_string(view.get_state()))];
      const bool is_new_grant = reservation.fence > 0 && !previous_fences_.contains(reservation.fence);
      ASSERT_PROPERTY(!is_new_grant || previous_fences_.empty() || reservation.fence > *previous_fences_.rbegin());
      ASSERT_PROPERTY(reservation.fence == 0 || fences.insert(reservation.fence).second);
      ASSERT_PROPERTY(reservation.slices.empty() ||
                      std::ssize(reservation.slices) == reservation.spec.requirements.slice_count);
      for (const HeldSlice& slice : reservation.slices) {
        for (const HeldHost& host : slice.hosts) {
          ASSERT_PROPERTY(held_host_ids.insert(host.host_id).second);
          if (!is_new_grant || reservation.granted_at != fleet_.get_time() ||
              granted_arrivals_.contains(reservation.arrival))
            continue;
          const auto current = fleet_->find_host_view(host.host_id);
          ASSERT_PROPERTY(current && current->state == HostState::kAlive &&
                          reservation.spec.requirements.filter.matches(*current->report));
        }
      }
      if (reservation.fence > 0) granted_arrivals_.insert(reservation.arrival);
    }
    previous_fences_.merge(fences);
    check_first_in_queue();
    for (const HostView& host : list_hosts()) {
      if (host.is_reserved() && held_host_ids.insert(host.report->host_id).second) check_successor_host(host);
    }
    for (const SharedVerdict& slice : fleet_->get_slices().list_slices({}, SliceState::kReady, {}).items) {
      for (const HostView& host : slice->hosts) ASSERT_PROPERTY(!held_host_ids.contains(host.report->host_id));
    }
    return held_host_ids;
  }

  // A reserved host that was not granted must have joined a held slice, or be a held machine with another host id.
  void check_successor_host(const HostView& host) {
    ++outcome_counts_["successor"];
    const ReservationView view = fleet_.get_state().get_reservations().get_view(host.assignment->reservation);
    const std::size_t index = host.assignment->slice_index;
    ASSERT_PROPERTY(
        view.conditions.at(index).id == make_slice_id(host.get_membership()) ||
        std::ranges::contains(view.reservation->slices.at(index).hosts, host.report->hostname, &HeldHost::hostname));
  }

  void check_capacity(const std::set<std::string>& held_host_ids) {
    Capacity::Amounts difference;
    for (const auto& [key, amounts] : fleet_.get_state().get_capacity().get_groups({})) difference += amounts;
    for (const HostView& host : list_hosts()) {
      if (host.state == HostState::kDead) continue;
      --difference.host_count;
      difference.total -= Resources::from_report(*host.report);
      if (held_host_ids.contains(host.report->host_id)) difference.reserved -= Resources::from_report(*host.report);
    }
    ASSERT_PROPERTY(difference.host_count == 0 && difference.total.empty() && difference.reserved.empty());
  }

  // No slice is blocked for the first queued reservation, so it is queued only if too few slices are ready.
  void check_first_in_queue() {
    SharedReservation first;
    for (const ReservationView& view : list_reservations()) {
      if (view.conditions.empty() &&
          (!first || view.reservation->get_scheduling_order() < first->get_scheduling_order()))
        first = view.reservation;
    }
    if (!first) return;
    const SliceRequirements& requirements = first->spec.requirements;
    ASSERT_PROPERTY(std::ssize(fleet_->get_slices().list_slices(requirements.filter, SliceState::kReady, {}).items) <
                    requirements.slice_count);
  }

  void check_requests(const std::set<std::string>& held_host_ids) {
    std::map<std::string, Resources> allocated_by_host;
    BundleUsage bundle_usage;
    std::vector<std::pair<SharedRequest, Bundle>> unmet_bundles;
    for (const RequestView& view : fleet_.get_state().get_requests().list_requests({}).items) {
      const Request& request = *view.request;
      std::set<std::size_t> placed_indexes;
      for (const Allocation& allocation : fleet_.get_state().get_requests().get_view(request.requester).allocations) {
        const Report& host = *allocation.host;
        ASSERT_PROPERTY(!held_host_ids.contains(host.host_id) && fleet_.get_host_state(host.host_id) != "dead");
        ASSERT_PROPERTY(
            get_label_value(fleet_->find_host_view(host.host_id).value_or(HostView{allocation.host}).report->labels,
                            kSubclusterLabel) == request.spec.subcluster);
        ASSERT_PROPERTY(allocation.resources[Resource::kTpus] == 0 ||
                        host.slice.value_or(Membership()).shape.host_count == 1);
        ASSERT_PROPERTY(
            Resources::from_report(host).can_satisfy(allocated_by_host[host.host_id] += allocation.resources));
        for (const std::size_t index : allocation.bundle_indexes) {
          const Bundle& bundle = request.spec.bundles.at(index);
          ASSERT_PROPERTY(placed_indexes.insert(index).second && bundle.selector.matches(host.labels));
          ASSERT_PROPERTY(!bundle.resources.has_chips() ||
                          fleet_->get_slices().find_host_verdict(*fleet_->find_host(host.host_id))->state !=
                              SliceState::kReady);
          bundle_usage[host.host_id][request.get_scheduling_order()] += bundle.resources;
          ++outcome_counts_["placed"];
        }
      }
      for (std::size_t index = 0; index < request.spec.bundles.size(); ++index) {
        if (!placed_indexes.contains(index)) unmet_bundles.emplace_back(view.request, request.spec.bundles[index]);
      }
    }
    for (const auto& [request, bundle] : unmet_bundles)
      check_bundle_fits_nowhere(*request, bundle, held_host_ids, bundle_usage);
  }

  // An unmet bundle must fit on no host, even if every request later in the scheduling order were preempted.
  void check_bundle_fits_nowhere(const Request& request, const Bundle& bundle,
                                 const std::set<std::string>& held_host_ids, BundleUsage& bundle_usage) {
    ++outcome_counts_["unmet"];
    for (const HostView& host : list_hosts()) {
      const Report& report = *host.report;
      if (host.state != HostState::kAlive || held_host_ids.contains(report.host_id) ||
          (host.assignment && host.assignment->cordon) ||
          !Filter{.subcluster = request.spec.subcluster, .selector = bundle.selector}.matches(report) ||
          (bundle.resources.has_chips() &&
           (fleet_.get_state().get_reservations().get_queue().is_blocked_for(report, request.get_scheduling_order()) ||
            fleet_->get_slices().find_host_verdict(*fleet_->find_host(report.host_id))->is_reserved())))
        continue;
      Resources available = Resources::from_report(report);
      if (host.get_membership().shape.host_count > 1) available[Resource::kTpus] = 0;
      for (const auto& [order, resources] : bundle_usage[report.host_id])
        available -= order <= request.get_scheduling_order() ? resources : Resources();
      ASSERT_PROPERTY(!available.can_satisfy(bundle.resources));
    }
  }

  VirtualFleet fleet_;
  std::set<std::int64_t> previous_fences_;
  // The arrival numbers of the reservations granted in earlier steps. For these, a new fence comes from a swap.
  std::set<std::int64_t> granted_arrivals_;
  std::map<std::string, int>& outcome_counts_;
};

TEST(SchedulerProperty, NoDoubleAllocationLeakOrCrossSubclusterPlacement) {
  setenv("RC_PARAMS", "seed=20270104 max_success=60", 0);
  std::map<std::string, int> outcome_counts;
  EXPECT_TRUE(rc::check([&] {
    SchedulerModelChecker checker(outcome_counts);
    for (int step = 0; step < 100; ++step) checker.run_random_step();
    checker.check_everything_expires();
  }));
  for (const char* outcome : {"held", "queued", "degraded", "rejected", "placed", "unmet", "successor"})
    EXPECT_GT(outcome_counts[outcome], 20) << outcome;
}

}  // namespace
}  // namespace slicewatch
