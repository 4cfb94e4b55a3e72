#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "model/slice_state_counts.h"
#include "registry/fleet/host.h"
#include "registry/fleet/paging.h"
#include "registry/fleet/slice_overrides.h"
#include "registry/fleet/slice_selector_index.h"

namespace slicewatch {

// Returns the weight of `slice` for `read_page`.
inline std::size_t get_slice_weight(const SharedVerdict& slice) { return slice->hosts.size() + slice->reasons.size(); }

// Returns null if `cordons` has no entry for `id`.
const Cordon* find_cordon_by_id(const Cordons& cordons, std::string_view id);

// A value before and after a change. For a creation or removal, one side is a null verdict or a view without a report.
template <typename Value>
struct Transition {
  Value before;
  Value after;
};

// Groups hosts into slices and stores their verdicts. A change only marks its slice dirty, and `update_verdicts`
// evaluates each dirty slice once. Queries return the state as of the last `update_verdicts`.
class SliceTable {
 public:
  explicit SliceTable(const LabelIndex& label_index) : selector_index_(label_index) {}

  // These three methods ignore a host without a slice.
  void add_host(const Host& host);
  void remove_host(const Host& host);
  void mark_host_slice_dirty(const Host& host);
  // Preserves the `since` times of the slice's state and reasons across a restart.
  void restore_verdict(const SharedVerdict& stored);
  // A slice with an override exists even without hosts, and can also be found by its alias.
  void set_overrides(const SliceOverrides& overrides);
  // A null `cordon` removes the cordon. The slice need not exist.
  void set_cordon(const std::string& id, SharedCordon cordon);
  std::vector<Transition<SharedVerdict>> update_verdicts(Time now, FleetRecords& pending_writes);
  std::size_t get_dirty_host_count() const { return dirty_host_count_; }

  // Returns the slice with this id, or else all slices with this name.
  std::vector<SharedVerdict> find_slices(std::string_view id_or_name) const;
  // Returns null if `host` has no slice, or its slice has not been evaluated yet.
  SharedVerdict find_host_verdict(const Host& host) const;
  const SharedVerdict& get_verdict(DenseId dense_id) const { return slices_by_dense_id_[dense_id]->second.verdict; }
  // The result is valid until the next call.
  const SparseBitset& select_slices(const Selector& selector) const { return selector_index_.select_slices(selector); }
  std::vector<SparseBitset> select_groups(const WorkerSelection& selection, std::size_t workers_per_host) const {
    return selector_index_.select_groups(selection, workers_per_host);
  }
  // Returns an equivalent of `filter.matches` for current verdicts whose cost is independent of a slice's host count.
  std::function<bool(const Verdict&)> make_predicate(const Filter& filter) const;
  // Returns the empty string if `host` has no slice.
  std::string_view get_host_slice_id(const Host& host) const;
  // Returns the members of the slices whose ids start with `id_prefix`, or nothing if there are over `max_count`.
  std::vector<const Host*> list_members_by_prefix(std::string_view id_prefix, std::size_t max_count) const;
  // Returns an upper bound on the dense ids of hosts that have a slice.
  std::size_t get_host_id_bound() const { return slice_by_host_.size(); }
  std::optional<DenseId> find_slice_dense_id(DenseId host) const {
    return host < slice_by_host_.size() ? slice_by_host_[host] : std::nullopt;
  }
  const Cordons& get_cordons() const { return cordons_; }
  // Returns the cordon assigned to `host`, or else the cordon of its slice, or null.
  const Cordon* find_effective_cordon(const HostView& host) const;
  // Includes dead hosts that the verdict omits.
  std::span<const Host* const> get_members(std::string_view id) const;
  PartialPage<SharedVerdict> list_slices(const Filter& filter, std::optional<SliceState> state,
                                         const PageRequest& request, std::string_view name_substring = {},
                                         PartialPage<SharedVerdict> page = {}) const;
  SliceStateCounts count_slices(const Filter& filter) const;
  std::map<std::string, SliceStateCounts> count_by_type(const Filter& filter) const;
  // Throws InputError unless `filter.type` is a known generation or is in the fleet, so a typo does not yield 0 slices.
  void validate_filter_type(const Filter& filter) const;

 private:
  struct Slice {
    std::vector<const Host*> members;
    SharedVerdict verdict;
    DenseId dense_id = 0;
    bool is_evaluated = false;  // if false, `verdict` is null or comes from `restore_verdict`
    bool is_dirty = false;
  };
  // The slices of one SliceClass. Updated incrementally, so the cost of counting is independent of the fleet's size.
  struct ClassIndex {
    SliceStateCounts counts;
    std::array<SparseBitset, get_enum_names(SliceState{}).size()> by_state;
  };
  using SliceMap = std::map<std::string, Slice, std::less<>>;
  using SliceRefMap = std::map<std::string_view, std::reference_wrapper<const Slice>>;
  using Entry = SliceMap::value_type;

  void update_indexes(const Entry& entry, const Verdict& verdict, bool is_present);
  Entry* find_or_create_slice(const std::string& id);
  void mark_slice_dirty(Entry* entry);
  // Returns nullopt if the slice no longer exists.
  std::optional<Verdict> compute_verdict(const Entry& entry, Time now) const;

  SliceMap slices_;      // every entry has a verdict
  SliceMap new_slices_;  // `update_verdicts` moves these nodes to `slices_`
  IdAllocator<Entry*> slices_by_dense_id_;
  std::vector<std::optional<DenseId>> slice_by_host_;
  std::vector<Entry*> dirty_slices_;
  std::size_t dirty_host_count_ = 0;
  // Indexed by SliceState, for the rare states kBroken, kUncertain and kDraining.
  std::array<SliceRefMap, 3> unhealthy_slices_;
  std::map<SliceClass, ClassIndex> class_indexes_;
  mutable SliceSelectorIndex selector_index_;
  SliceOverrides overrides_;
  Cordons cordons_;
};

}  // namespace slicewatch
