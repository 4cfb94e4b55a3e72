#include "registry/fleet/slice_selector_index.h"

#include <algorithm>

namespace slicewatch {

void SliceSelectorIndex::update_slice(const Verdict* before, const Verdict* after) {
  if (before != nullptr && after != nullptr &&
      std::ranges::equal(before->hosts, after->hosts, {}, &HostView::dense_id, &HostView::dense_id))
    return;
  cache_.clear();
  if (before != nullptr) {
    // A host that changed slices may already be indexed under its new slice.
    for (const HostView& host : before->hosts) {
      if (slice_by_host_[host.dense_id] == before->dense_id) assign_host(host.dense_id, kNone, kNone);
    }
    size_by_slice_[before->dense_id] = kNone;
    empty_slices_.set(before->dense_id, false);
  }
  if (after == nullptr) return;
  const auto host_count = static_cast<DenseId>(after->hosts.size());
  for (DenseId position = 0; position < host_count; ++position)
    assign_host(after->hosts[position].dense_id, after->dense_id, position);
  get_or_resize(size_by_slice_, after->dense_id, kNone) = host_count == 0 ? kNone : host_count;
  empty_slices_.set(after->dense_id, host_count == 0);
}

void SliceSelectorIndex::assign_host(DenseId host, DenseId slice, DenseId position) {
  get_or_resize(slice_by_host_, host, kNone) = slice;
  if (const DenseId previous = std::exchange(get_or_resize(position_by_host_, host, kNone), position);
      previous != kNone)
    hosts_by_position_[previous].set(host, false);
  if (position != kNone) get_or_resize(hosts_by_position_, position).set(host, true);
}

const SparseBitset& SliceSelectorIndex::select_slices(const Selector& selector) {
  if (std::exchange(cached_label_version_, label_index_.get_version()) != label_index_.get_version()) cache_.clear();
  const auto cached = std::ranges::find(cache_, selector, &std::pair<Selector, SparseBitset>::first);
  if (cached != cache_.end()) {
    cache_.splice(cache_.begin(), cache_, cached);
  } else {
    if (cache_.size() == kMaxCacheSize) cache_.pop_back();
    const SparseBitset selected = select_slices_within(label_index_.select_hosts(selector));
    cache_.emplace_front(selector, selector.matches({}) ? selected | empty_slices_ : selected);
  }
  return cache_.front().second;
}

std::vector<SparseBitset> SliceSelectorIndex::select_groups(const WorkerSelection& selection,
                                                            std::size_t workers_per_host) const {
  std::vector<std::vector<std::uint64_t>> rejected_hosts(selection.preferred_names.size());
  for (const auto& [selector, ranges] : selection.ranges_by_selector) {
    const SparseBitset matching = label_index_.select_hosts(selector);
    for (const WorkerSelection::WorkerRange& range : ranges) {
      const std::size_t end = std::min((range.last_worker / workers_per_host) + 1, hosts_by_position_.size());
      for (std::size_t position = range.first_worker / workers_per_host; position < end; ++position)
        (hosts_by_position_[position] - (hosts_by_position_[position] & matching))
            .add_to_bitmap(rejected_hosts[range.group_index]);
    }
  }
  const SparseBitset hosts = label_index_.select_hosts(selection.common_selector);
  std::vector<SparseBitset> groups;
  groups.reserve(rejected_hosts.size());
  for (const auto& rejected : rejected_hosts)
    groups.push_back(select_slices_within(hosts - SparseBitset::from_bitmap(rejected)));
  return groups;
}

SparseBitset SliceSelectorIndex::select_slices_within(const SparseBitset& hosts) const {
  const SparseBitset other_hosts = label_index_.select_hosts({}) - hosts;
  // Iterates over the smaller of `hosts` and `other_hosts`.
  const bool is_majority = hosts.size() > other_hosts.size();
  std::vector<DenseId> unmatched_counts = hosts.empty() ? std::vector<DenseId>() : size_by_slice_;
  if (is_majority) std::ranges::replace_if(unmatched_counts, [](DenseId size) { return size != kNone; }, 0);
  for (const DenseId host : is_majority ? other_hosts : hosts) {
    if (host < slice_by_host_.size() && slice_by_host_[host] != kNone)
      is_majority ? ++unmatched_counts[slice_by_host_[host]] : --unmatched_counts[slice_by_host_[host]];
  }
  return SparseBitset::from_zero_counts(unmatched_counts);
}

}  // namespace slicewatch
