#pragma once

#include <array>
#include <functional>
#include <set>

#include "model/reservation.h"
#include "registry/fleet/slice_table.h"

namespace slicewatch {

using SliceList = std::vector<SharedVerdict>;

// How soon a slice can be granted. A slice with a value up to kReserved can become ready without intervention.
enum class Availability : std::uint8_t { kReady, kBusy, kSilent, kReserved, kUnknown, kDraining, kBroken };
Availability get_availability(const Verdict& slice);

// Indexes all slices by shape, zone, subcluster and availability, so that finding a ready slice needs no fleet scan.
class SliceInventory {
 public:
  // Returns the id of the queued reservation that blocks a slice, or the empty string. Null if no slice is blocked.
  using BlockerLookup = std::function<std::string_view(const Verdict&)>;

  struct Plan {
    SliceList granted;  // all required slices by slice index, or empty
    SliceList awaited;  // if `granted` is empty: suitable slices, provided enough can become ready
  };

  explicit SliceInventory(const SliceTable& slices) : slices_(slices) {}

  void apply_transition(const Transition<SharedVerdict>& transition);

  // Chooses the smallest shape that has enough slices.
  Plan make_plan(const SliceRequirements& requirements, const BlockerLookup& find_blocker, bool can_wait) const;
  // Returns a ready slice with the shape and zone of `held` for each of `slice_indexes`, or an empty vector.
  SliceList find_replacements(const SliceRequirements& requirements, const HeldSlice& held,
                              std::span<const std::size_t> slice_indexes) const;
  // Returns a message such as "need 2 v4-16; 1 ready, 1 held by job-7".
  std::string explain_shortage(const SliceRequirements& requirements, const BlockerLookup& find_blocker) const;
  // Throws InputError if a slice name is ambiguous, or no slice of the type supports the requested worker layout.
  void validate_requirements(const SliceRequirements& requirements) const;
  bool has_real_slices() const;
  // Increases when a bucket is added or removed.
  std::int64_t get_shapes_version() const { return shapes_version_; }
  // Returns the cumulative cost of all searches. One unit is the examination of one slice, about 100 ns.
  std::int64_t get_search_cost() const { return search_cost_; }

  // Returns true if `slice` matches the selectors that `requirements` has for `slice_index`.
  static bool matches_selectors(const Verdict& slice, const SliceRequirements& requirements, std::size_t slice_index);

 private:
  struct BucketKey {
    std::int64_t chip_count = 0;
    int host_count = 0;
    int chips_per_host = 0;
    bool is_ranked = false;
    SliceClass slice_class;
    std::string zone;  // prefixed with the project; empty if unknown
    bool is_simulated = false;

    static BucketKey from_verdict(const Verdict& slice);
    // Ignores the subcluster and the worker layout.
    bool matches_type(const SliceRequirements& requirements) const;
    bool meets_requirements(const SliceRequirements& requirements) const;
    auto operator<=>(const BucketKey&) const = default;
  };
  struct SliceSet {
    SparseBitset slices;
    std::size_t size = 0;
  };
  using Bucket = std::array<SliceSet, 7>;  // by Availability
  using BucketMap = std::map<BucketKey, Bucket>;

  // The slices that the names and selectors of one SliceRequirements allow. Computed lazily, once for all buckets.
  class Selection {
   public:
    using NamedSlices = std::vector<std::pair<BucketKey, SharedVerdict>>;

    Selection(const SliceInventory& inventory, const SliceRequirements& requirements);

    // Returns null if every slice matches.
    const SparseBitset* get_matching_slices(std::size_t slice_index, const BucketKey& key);
    // Returns the slices named for `slice_index`, or else the slices that its worker selectors prefer.
    const NamedSlices& get_named_slices(std::size_t slice_index);
    // Slice indexes in the same group have identical requirements.
    std::size_t get_group_index(std::size_t slice_index) const {
      return requirements_.names.empty() ? workers_.get_group_index(slice_index) : slice_index;
    }
    bool is_excluded_as_simulated(const BucketKey& key) const { return key.is_simulated && !allows_simulated_; }

   private:
    const SliceInventory& inventory_;
    const SliceRequirements& requirements_;
    WorkerSelection workers_;
    bool allows_simulated_;
    std::map<int, std::vector<SparseBitset>> matching_slices_;  // by workers per host, then by group
    std::map<std::size_t, NamedSlices> named_slices_;           // by group
  };

  // The parameters of a search in one bucket.
  struct Search {
    const SliceRequirements& requirements;
    Selection& selection;
    const BucketMap::value_type& bucket;
    Availability worst_availability;
    const BlockerLookup& find_blocker;

    bool is_blocked(const Verdict& slice) const { return find_blocker && !find_blocker(slice).empty(); }
  };
  class ShortageExplanation;

  SliceList find_candidates(const Search& search, std::size_t slice_index, std::size_t limit) const;
  // Returns slices for as many of `slice_indexes` as possible, ordered by index. An empty span means all indexes.
  SliceList choose_slices(const Search& search, std::span<const std::size_t> slice_indexes = {}) const;

  const SliceTable& slices_;
  BucketMap buckets_;
  std::int64_t shapes_version_ = 0;
  mutable std::int64_t search_cost_ = 0;
};

}  // namespace slicewatch
