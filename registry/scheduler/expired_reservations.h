#pragma once

#include <list>
#include <map>

#include "model/reservation.h"

namespace slicewatch {

// Expired grants that their owners may reclaim. They are not stored, and the oldest are evicted above kMaxBytes.
class ExpiredReservations {
 public:
  void add_reservation(const SharedReservation& reservation) {
    remove_reservation(reservation->id);
    by_id_[reservation->id] = by_age_.insert(by_age_.end(), reservation);
    byte_count_ += count_bytes(*reservation);
    while (byte_count_ > kMaxBytes) remove_reservation(by_age_.front()->id);
  }

  void remove_reservation(const std::string& id) {
    const auto entry = by_id_.extract(id);
    if (!entry) return;
    byte_count_ -= count_bytes(**entry.mapped());
    by_age_.erase(entry.mapped());
  }

  // Returns null if `id` is unknown.
  SharedReservation find_reservation(const std::string& id) const {
    const auto entry = by_id_.find(id);
    return entry == by_id_.end() ? nullptr : *entry->second;
  }

 private:
  static constexpr std::size_t kMaxBytes = std::size_t{64} << 20U;

  static std::size_t count_bytes(const Reservation& reservation) {
    const std::size_t slice_bytes = sizeof(HeldSlice) + (reservation.slices.front().hosts.size() * sizeof(HeldHost));
    return sizeof reservation + reservation.spec.requirements.estimate_bytes() +
           (reservation.slices.size() * slice_bytes);
  }

  std::list<SharedReservation> by_age_;
  std::map<std::string, std::list<SharedReservation>::iterator> by_id_;
  std::size_t byte_count_ = 0;
};

}  // namespace slicewatch
