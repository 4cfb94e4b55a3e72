#pragma once

#include <unordered_map>

#include "registry/scheduler/slice_inventory.h"

namespace slicewatch {

// Queued reservations in SchedulingOrder. A queued reservation holds no slices, but the slices that it awaits are
// blocked for later reservations and requests, so small reservations cannot starve a large reservation. A reservation
// blocks nothing if it requires more slices than are healthy, including slices in use.
class ReservationQueue {
 public:
  struct Grant {
    SharedReservation reservation;
    SliceList slices;
  };

  explicit ReservationQueue(const SliceInventory& inventory) : inventory_(inventory) {}

  void add_reservation(const SharedReservation& reservation);
  void remove_reservation(SchedulingOrder order);
  // Must be called with both the old and the new verdict of a changed slice.
  void mark_slice_changed(const SharedVerdict& slice);

  // Recomputes the grants and the blocked slices after a change. Unless `is_urgent`, a cooldown proportional to the
  // previous search cost applies. A reservation over its owner's budget is deferred and keeps its awaited slices.
  void update_plans(Time now, bool is_urgent);
  // Dequeues the reservations that `update_plans` satisfied. The inventory must be unchanged since that call.
  std::vector<Grant> take_grants();
  // The flag means that a slice is no longer blocked or held by a reservation.
  void set_unblocked_flag() { has_unblocked_ = true; }
  bool take_unblocked_flag() { return std::exchange(has_unblocked_, false); }

  SliceInventory::BlockerLookup make_blocker_lookup(SchedulingOrder order) const;
  // Returns true if a reservation before `order` awaits the slice of `host`.
  bool is_blocked_for(const Report& host, SchedulingOrder order) const;
  bool is_awaited(const Report& host) const { return find_blocker(host) != nullptr; }

 private:
  struct Entry {
    SharedReservation reservation;
    std::string requirements_hash;
    bool has_valid_plan = false;  // `awaited_slices` is valid until a slice that matches the filter changes
    SliceList awaited_slices;
  };
  // A token bucket that limits the search cost of one owner.
  struct SearchBudget {
    std::int64_t balance = 0;  // in the unit of SliceInventory::get_search_cost
    Time refilled_at;
    std::optional<SchedulingOrder> resume_at;     // prevents starvation of the owner's last reservations
    std::optional<SchedulingOrder> exhausted_at;  // in the current `update_plans` call
  };

  const Reservation* find_blocker(const Report& host) const;
  bool needs_new_plan(const Entry& entry) const;
  // Returns false if the owner's budget does not allow a search now.
  bool plan_within_budget(SchedulingOrder order, Entry& entry, Time now);
  void set_awaited_slices(Entry& entry, SliceList slices);

  const SliceInventory& inventory_;
  std::map<SchedulingOrder, Entry> entries_;
  std::unordered_map<std::string, SharedReservation> blocked_by_;  // by slice id: the first reservation that awaits it
  std::set<SliceClass> changed_classes_;                           // since the last `update_plans`
  std::int64_t shapes_version_ = 0;
  std::map<std::string, SearchBudget> budgets_;  // by owner
  std::vector<Grant> grants_;
  bool has_deferred_ = false;
  bool is_dirty_ = false;
  bool has_unblocked_ = false;
  Time cooldown_end_;
};

}  // namespace slicewatch
