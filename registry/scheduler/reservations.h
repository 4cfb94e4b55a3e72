#pragma once

#include "registry/fleet/fleet.h"
#include "registry/scheduler/expired_reservations.h"
#include "registry/scheduler/leases.h"
#include "registry/scheduler/quota.h"
#include "registry/scheduler/reservation_queue.h"
#include "registry/scheduler/scheduler_records.h"

namespace slicewatch {

struct ReservationStatistics {
  std::array<int, get_enum_names(ReservationState{}).size()> counts_by_state{};
  std::vector<ReservationView> views;
};

// The reservations and the hosts that they hold. Call RegistryState::reconcile_state before and after each
// modification. Rejected operations throw OperationError or InputError.
class Reservations {
 public:
  Reservations(Fleet& fleet, Counter& arrival_counter, Counter& fence_counter, const SchedulerRecords& stored,
               SchedulerRecords& pending_writes, Time now);

  // Returns false if an identical reservation exists.
  bool put_reservation(const std::string& id, const ReservationSpec& spec, const Caller& caller, Time now);
  void renew_reservation(const std::string& id, const Caller& caller, Time now);
  void release_reservation(const std::string& id, const Caller& caller);
  // Atomically replaces the slices that have a fault or are in `names`, unless `idempotency_key` is the last key.
  void swap_slices(const std::string& id, const std::vector<std::string>& names, const Caller& caller, Time now,
                   const std::string& idempotency_key = "");
  // Grants an expired reservation its previous hosts with a new fence. The hosts may be busy, but must be unassigned.
  void reclaim_reservation(const std::string& id, const Caller& caller, Time now,
                           std::optional<std::int64_t> last_fence = {});

  bool contains(const std::string& id) const { return entries_.contains(id); }
  bool is_queued(const std::string& id) const { return contains(id) && get_entry(id).conditions.empty(); }
  // Clients must not see a grant or a removal before it is stored, because a crash could undo it.
  bool is_committed(const std::string& id) const { return !uncommitted_ids_.contains(id); }
  bool is_fully_committed() const { return uncommitted_ids_.empty(); }
  std::string get_version(const std::string& id) const;
  ReservationView get_view(const std::string& id) const;
  PartialPage<ReservationView> list_reservations(const std::function<bool(const Reservation&)>& predicate,
                                                 const PageRequest& page_request,
                                                 PartialPage<ReservationView> page = {}) const;
  // Counts the slices without a fault that match `filter` and are held by the reservation `id`, or else by `owner`.
  int count_held_slices(const Filter& filter, const std::optional<std::string>& id, std::string_view owner) const;
  // `views` is empty if there are more than `max_view_count` reservations.
  ReservationStatistics get_statistics(std::size_t max_view_count) const;
  void add_demand(Demand& demand) const;
  // Returns the ids of the reservations whose views changed since the previous call.
  std::set<std::string> take_changed_ids() { return std::exchange(changed_ids_, {}); }

  // The remaining methods are for RegistryState. Events are discarded until a sink is set, so restoring emits none.
  void set_event_sink(std::function<void(Event)> sink) { event_sink_ = std::move(sink); }
  void expire_leases(Time now, bool should_renew_all);
  void apply_transitions(const Fleet::Transitions& transitions);
  ReservationQueue& get_queue() { return queue_; }
  bool has_real_slices() const { return inventory_.has_real_slices(); }
  // Returns true if at least one queued reservation was granted.
  bool grant_queued_reservations(Time now);
  void acknowledge_commit(const SchedulerRecords& committed);

 private:
  static constexpr int kMaxReservations = 250'000;
  static constexpr int kMaxQueued = 10'000;
  static constexpr int kMaxQueuedPerToken = 2500;
  static constexpr int kMaxQueuedSlices = 1'000'000;
  static constexpr int kMaxQueuedSlicesPerToken = 250'000;

  struct Entry {
    SharedReservation reservation;
    std::vector<SliceCondition> conditions;  // by slice index; empty while queued
    int fault_count = 0;

    ReservationState get_state() const {
      if (conditions.empty()) return ReservationState::kQueued;
      return fault_count > 0 ? ReservationState::kDegraded : ReservationState::kHeld;
    }
  };

  Entry make_entry(const SharedReservation& reservation) const;
  // Throws OperationError if `id` does not exist.
  const Entry& get_entry(const std::string& id) const;
  void check_quotas(const SliceRequirements& requirements, const std::string& owner) const;
  void update_quotas(const Reservation& reservation, int sign);
  void save_reservation(Reservation reservation, Time now);
  void grant_slices(Reservation reservation, const SliceList& slices, Time now);
  void remove_reservation(const std::string& id, std::string_view action, std::string message);
  void add_pending_write(const std::string& id, SharedReservation reservation);
  void emit_event(const std::string& id, std::string_view action, std::string message,
                  const SliceCondition* slice = nullptr);
  static std::string describe_entry(const Entry& entry);

  // Defined in reservation_hosts.cpp.
  void set_hosts_assigned(const Entry& entry, bool is_assigned);
  void check_hosts_unassigned(const Reservation& expired) const;
  HeldSlice make_held_slice(const Verdict& slice) const;
  SharedVerdict find_current_verdict(const HeldSlice& held) const;
  SliceCondition compute_condition(const HeldSlice& held, const SliceRequirements& requirements) const;
  void update_condition(const std::string& id, std::size_t slice_index);
  SharedVerdict find_reusable_slice(const Reservation& reservation, std::size_t slice_index) const;
  SliceList choose_replacements(const Reservation& reservation, std::span<const std::size_t> slice_indexes) const;

  Fleet& fleet_;
  Counter& arrival_counter_;
  Counter& fence_counter_;
  SchedulerRecords& pending_writes_;
  std::function<void(Event)> event_sink_;
  SliceInventory inventory_;
  ReservationQueue queue_;
  std::map<std::string, Entry> entries_;
  Quota reservation_quota_{"reservations", kMaxReservations};
  Quota queue_quota_{"queued reservations", kMaxQueued};
  Quota queued_slice_quota_{"slices in queued reservations", kMaxQueuedSlices};
  Quota selector_quota_{"bytes of selectors and names in reservations", kMaxSelectorBytes};
  ExpiredReservations expired_;
  Leases leases_;
  std::set<std::string> changed_ids_;
  std::set<std::string> uncommitted_ids_;
};

}  // namespace slicewatch
