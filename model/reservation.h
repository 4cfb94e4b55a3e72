#pragma once

#include <expected>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/filter.h"
#include "model/scheduling_order.h"

namespace slicewatch {

// The slices that a reservation accepts. All must have the same shape and, unless they are named, the same zone.
struct SliceRequirements {
  Filter filter{.subcluster = ""};
  std::optional<int> chips_per_host;
  int slice_count = 1;
  std::vector<std::string> names;          // empty, or one per slice
  std::vector<Selector> worker_selectors;  // empty, or one per worker, in rank order
  std::optional<int> chips_per_worker;     // defaults to all chips of a host

  // Throws InputError if the fields contradict each other.
  void validate() const;
  // Fails unless the workers fit slices of `host_count` hosts with `host_chip_count` chips each.
  std::expected<void, std::string> validate_layout(int host_count, int host_chip_count) const;
  int get_workers_per_host(int host_chip_count) const {
    return chips_per_worker ? host_chip_count / *chips_per_worker : 1;
  }
  std::span<const Selector> get_worker_selectors(std::size_t slice_index) const;
  // Estimates the memory that the names and selectors use in the registry's state and in a demand response.
  std::size_t estimate_bytes() const;
  // For example "2 v4-16 in the subcluster training".
  std::string to_string() const;

  bool operator==(const SliceRequirements&) const = default;
};

struct ReservationSpec {
  SliceRequirements requirements;
  Millis ttl = std::chrono::minutes(5);
  Priority priority = Priority::kMedium;
  bool should_queue = false;

  bool operator==(const ReservationSpec&) const = default;
};

// A snapshot of a host at the time of the grant. The job was started with these values.
struct HeldHost {
  std::string host_id;
  std::string hostname;
  std::string address;
  std::string key_tag;  // detects a replacement host that has the same id
};

struct HeldSlice {
  std::string id;
  std::string name;
  SliceShape shape;
  std::vector<HeldHost> hosts;  // by worker id
  std::string scope;
};

// The stored form of a reservation. A renewal does not change it.
struct Reservation {
  std::string id;
  std::string owner;  // a token's name
  ReservationSpec spec;
  std::int64_t arrival = 0;
  Time created_at;
  std::int64_t fence = 0;  // the fencing token
  Time granted_at;
  std::vector<HeldSlice> slices;  // empty while the reservation is queued
  std::string swap_key;           // the idempotency key of the most recent swap

  SchedulingOrder get_scheduling_order() const { return {spec.priority, arrival}; }
};
using SharedReservation = std::shared_ptr<const Reservation>;

// The current condition of a held slice.
struct SliceCondition {
  std::string id;  // `id` and `name` follow a rename of the slice
  std::string name;
  std::string fault;           // why the job cannot run on the slice; empty if it can
  std::string notice;          // reports maintenance, a cordon, or labels that no longer match
  bool was_announced = false;  // `fault` was preceded by a preemption or maintenance notice

  bool operator==(const SliceCondition&) const = default;
};

// `current` is the slice that the held hosts are now in, or null. `key_tags` has the hosts' current key tags, by worker
// id, with "" for a forgotten host.
SliceCondition evaluate_held_slice(const HeldSlice& held, const Verdict* current,
                                   std::span<const std::string> key_tags);

enum class ReservationState : std::uint8_t { kDegraded, kQueued, kHeld };
constexpr auto get_enum_names(ReservationState /*tag*/) { return make_string_array("degraded", "queued", "held"); }

// A snapshot of a reservation.
struct ReservationView {
  SharedReservation reservation;
  std::vector<SliceCondition> conditions;
  Time expires_at;
  std::string waiting_for;  // describes the shortage, if the reservation is queued

  ReservationState get_state() const;
  // Changes with every grant, swap, fault or notice, and is stable across registry restarts.
  std::string get_version() const;
};

// Returns the address of `host`, or else its sanitized hostname. Either is safe to pass to ssh or a shell.
std::string get_host_address(const Report& host);

// Throws InputError if `selector` selects hosts outside `subcluster`.
void check_within_subcluster(const Selector& selector, std::string_view subcluster);

}  // namespace slicewatch
