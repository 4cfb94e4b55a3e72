#pragma once

#include <list>

#include "model/label_index.h"
#include "model/worker_selection.h"

namespace slicewatch {

// Finds the slices in which every host matches a selector. Hosts and slices are identified by dense id.
class SliceSelectorIndex {
 public:
  explicit SliceSelectorIndex(const LabelIndex& label_index) : label_index_(label_index) {}

  // `before` and `after` may be null.
  void update_slice(const Verdict* before, const Verdict* after);
  // The result is valid until the next call.
  const SparseBitset& select_slices(const Selector& selector);
  // Returns the matching slices for each group of `selection`, given `workers_per_host` consecutive workers per host.
  std::vector<SparseBitset> select_groups(const WorkerSelection& selection, std::size_t workers_per_host) const;

 private:
  static constexpr std::size_t kMaxCacheSize = 64;
  static constexpr DenseId kNone = UINT32_MAX;

  void assign_host(DenseId host, DenseId slice, DenseId position);
  // Returns the slices whose hosts are all in `hosts`.
  SparseBitset select_slices_within(const SparseBitset& hosts) const;

  const LabelIndex& label_index_;
  std::vector<DenseId> slice_by_host_;     // kNone for a host that is in no verdict
  std::vector<DenseId> position_by_host_;  // the index in Verdict::hosts
  std::vector<SparseBitset> hosts_by_position_;
  std::vector<DenseId> size_by_slice_;  // kNone for a slice without hosts
  SparseBitset empty_slices_;
  // Most recently used first. Cleared when a label or the hosts of a slice change.
  std::list<std::pair<Selector, SparseBitset>> cache_;
  std::uint64_t cached_label_version_ = 0;
};

}  // namespace slicewatch
