#include "registry/state/metric_counters.h"

namespace slicewatch {

void SliceMetrics::Entry::accumulate_time(Time now) {
  if (slice) time_in_states.at(std::to_underlying(slice->state)) += now - accumulated_until;
  accumulated_until = now;
}

void SliceMetrics::apply_transition(const Transition<SharedVerdict>& transition, Time now) {
  const auto& [before, after] = transition;
  Entry& entry = get_or_resize(entries_, (after ? after : before)->dense_id);
  if (before) update_counts(entry, -1);
  if (!after) {
    entry = {};
    return;
  }
  entry.accumulate_time(now);
  entry.slice = after;
  entry.has_notice = after->has_notice() || (entry.has_notice && !is_intact(after->state));
  update_counts(entry, 1);
}

void SliceMetrics::update_counts(const Entry& entry, int delta) {
  const Verdict& slice = *entry.slice;
  (slice.shape.host_count == 1 ? single_host_slices_ : multi_host_slices_).set(slice.dense_id, delta > 0);
  const auto counts = counts_.try_emplace({slice.shape.pod_type, get_slice_class(slice).subcluster.value_or("")}).first;
  counts->second.all.add(slice.state, delta);
  if (entry.has_notice) counts->second.with_notice.add(slice.state, delta);
  if (counts->second.all.count_all() == 0) counts_.erase(counts);
}

std::vector<SliceMetrics::Entry> SliceMetrics::list_entries(Time now) const {
  std::vector<Entry> entries;
  for (const DenseId slice : multi_host_slices_) entries.emplace_back(entries_[slice]).accumulate_time(now);
  if (single_host_slices_.size() > kMaxSingleHostSeries) return entries;
  for (const DenseId slice : single_host_slices_) entries.emplace_back(entries_[slice]).accumulate_time(now);
  return entries;
}

void RegistryMetrics::apply_transitions(const Fleet::Transitions& transitions, Time now) {
  for (const auto& transition : transitions.slices) slices.apply_transition(transition, now);
  for (const auto& [before, after] : transitions.hosts) {
    if (before.report) --host_counts.at(std::to_underlying(before.state));
    if (after.report) ++host_counts.at(std::to_underlying(after.state));
  }
}

}  // namespace slicewatch
