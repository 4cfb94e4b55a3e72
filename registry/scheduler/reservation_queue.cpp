#include "registry/scheduler/reservation_queue.h"

#include <algorithm>
#include <unordered_set>

namespace slicewatch {
namespace {

// The refill rate of a SearchBudget, and the search cost that causes 1 ms of cooldown: about 0.2 ms of CPU time.
constexpr std::int64_t kSearchCostPerMillisecond = 2000;
constexpr std::int64_t kMaxBalance = 50'000;  // about 5 ms of CPU time
constexpr Millis kCooldownAfterDeferral{10};
// With this many changed slice classes, planning again is faster than testing each class against each filter.
constexpr std::size_t kMaxChangedClasses = 16;

std::string hash_requirements(const SliceRequirements& requirements) {
  std::string text = fmt::format("{} {} {} {}", requirements.to_string(), requirements.filter.selector.to_string(),
                                 requirements.chips_per_worker.value_or(0), fmt::join(requirements.names, "\n"));
  for (const Selector& selector : requirements.worker_selectors) text += '\n' + selector.to_string();
  return to_hex(compute_sha256(text));
}

}  // namespace

void ReservationQueue::add_reservation(const SharedReservation& reservation) {
  entries_[reservation->get_scheduling_order()] = {reservation, hash_requirements(reservation->spec.requirements)};
  is_dirty_ = true;
}

void ReservationQueue::remove_reservation(SchedulingOrder order) {
  auto entry = entries_.extract(order);
  if (!entry) return;
  set_awaited_slices(entry.mapped(), {});
  is_dirty_ = true;
}

void ReservationQueue::mark_slice_changed(const SharedVerdict& slice) {
  if (entries_.empty()) return;
  is_dirty_ = true;
  if (changed_classes_.size() < kMaxChangedClasses) changed_classes_.insert(get_slice_class(*slice));
}

bool ReservationQueue::needs_new_plan(const Entry& entry) const {
  const Filter& filter = entry.reservation->spec.requirements.filter;
  // The version matters because the shapes in the entire fleet determine whether simulated slices may be granted.
  return !entry.has_valid_plan || changed_classes_.size() == kMaxChangedClasses ||
         shapes_version_ != inventory_.get_shapes_version() ||
         std::ranges::any_of(changed_classes_, [&](const SliceClass& changed) { return filter.matches(changed); });
}

bool ReservationQueue::plan_within_budget(SchedulingOrder order, Entry& entry, Time now) {
  SearchBudget& budget = budgets_.try_emplace(entry.reservation->owner, SearchBudget{kMaxBalance, now}).first->second;
  const Millis elapsed = now - std::exchange(budget.refilled_at, now);
  budget.balance = std::min(kMaxBalance, budget.balance + (elapsed.count() * kSearchCostPerMillisecond));
  if (order < budget.resume_at) return false;
  if (budget.balance <= 0) {
    if (!budget.exhausted_at) budget.exhausted_at = order;
    return false;
  }
  const std::int64_t initial_cost = inventory_.get_search_cost();
  SliceInventory::Plan plan =
      inventory_.make_plan(entry.reservation->spec.requirements, make_blocker_lookup(order), true);
  budget.balance -= inventory_.get_search_cost() - initial_cost;
  entry.has_valid_plan = plan.granted.empty();
  set_awaited_slices(entry, plan.granted.empty() ? plan.awaited : plan.granted);
  if (!plan.granted.empty()) grants_.push_back({entry.reservation, std::move(plan.granted)});
  return true;
}

// Marks the old and the new slices as changed, because blocking them affects the plans of later reservations.
void ReservationQueue::set_awaited_slices(Entry& entry, SliceList slices) {
  if (slices == entry.awaited_slices) return;
  for (const SharedVerdict& slice : std::exchange(entry.awaited_slices, std::move(slices))) mark_slice_changed(slice);
  for (const SharedVerdict& slice : entry.awaited_slices) mark_slice_changed(slice);
}

void ReservationQueue::update_plans(Time now, bool is_urgent) {
  if (!is_dirty_ && !(has_deferred_ && now >= cooldown_end_)) return;
  grants_.clear();
  if (now < cooldown_end_ && !is_urgent) return;
  const std::int64_t initial_cost = inventory_.get_search_cost();
  const auto previously_blocked_by = std::exchange(blocked_by_, {});
  std::unordered_set<std::string_view> unmet_hashes;
  std::unordered_set<std::string_view> deferred_hashes;
  for (auto& [order, entry] : entries_) {
    if (unmet_hashes.contains(entry.requirements_hash)) {
      set_awaited_slices(entry, {});
      entry.has_valid_plan = false;
    } else if (needs_new_plan(entry) &&
               (deferred_hashes.contains(entry.requirements_hash) || !plan_within_budget(order, entry, now))) {
      entry.has_valid_plan = false;
      deferred_hashes.insert(entry.requirements_hash);
    }
    if (entry.has_valid_plan) unmet_hashes.insert(entry.requirements_hash);
    for (const SharedVerdict& slice : entry.awaited_slices) blocked_by_.try_emplace(slice->id, entry.reservation);
  }
  is_dirty_ = false;
  changed_classes_.clear();
  shapes_version_ = inventory_.get_shapes_version();
  has_deferred_ = !deferred_hashes.empty();
  for (auto& [owner, budget] : budgets_) budget.resume_at = std::exchange(budget.exhausted_at, std::nullopt);
  std::erase_if(budgets_, [&](const auto& entry) { return now - entry.second.refilled_at > std::chrono::minutes(1); });
  has_unblocked_ = has_unblocked_ || std::ranges::any_of(previously_blocked_by, [&](const auto& previous) {
                     const auto current = blocked_by_.find(previous.first);
                     return current == blocked_by_.end() || current->second != previous.second;
                   });
  cooldown_end_ = now + Millis((inventory_.get_search_cost() - initial_cost) / kSearchCostPerMillisecond) +
                  (has_deferred_ ? kCooldownAfterDeferral : Millis(0));
}

std::vector<ReservationQueue::Grant> ReservationQueue::take_grants() {
  for (const Grant& grant : grants_) remove_reservation(grant.reservation->get_scheduling_order());
  return std::exchange(grants_, {});
}

SliceInventory::BlockerLookup ReservationQueue::make_blocker_lookup(SchedulingOrder order) const {
  if (blocked_by_.empty()) return nullptr;
  return [this, order](const Verdict& slice) -> std::string_view {
    const auto blocker = blocked_by_.find(slice.id);
    return blocker != blocked_by_.end() && blocker->second->get_scheduling_order() < order ? blocker->second->id
                                                                                           : std::string_view();
  };
}

const Reservation* ReservationQueue::find_blocker(const Report& host) const {
  if (blocked_by_.empty() || !host.slice) return nullptr;
  const auto blocker = blocked_by_.find(make_slice_id(*host.slice));
  return blocker == blocked_by_.end() ? nullptr : blocker->second.get();
}

bool ReservationQueue::is_blocked_for(const Report& host, SchedulingOrder order) const {
  const Reservation* blocker = find_blocker(host);
  return blocker != nullptr && blocker->get_scheduling_order() < order;
}

}  // namespace slicewatch
