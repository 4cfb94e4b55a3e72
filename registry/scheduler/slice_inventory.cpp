#include "registry/scheduler/slice_inventory.h"

#include <algorithm>
#include <ranges>

#include "registry/scheduler/bipartite_matching.h"

namespace slicewatch {
namespace {

// On GCE, `scope` starts with "project/zone".
std::string extract_zone(const std::string& scope) {
  const auto slash = scope.find('/');
  return slash == std::string::npos ? "" : scope.substr(0, scope.find('/', slash + 1));
}

}  // namespace

Availability get_availability(const Verdict& slice) {
  const auto has_reason = [&](ReasonCode code) { return std::ranges::contains(slice.reasons, code, &Reason::code); };
  if (slice.state == SliceState::kReady) return Availability::kReady;
  if (slice.state == SliceState::kBroken) return Availability::kBroken;
  if (slice.find_first_reason(SliceState::kDraining) != nullptr) return Availability::kDraining;
  if (has_reason(ReasonCode::kReserved)) return Availability::kReserved;
  if (has_reason(ReasonCode::kUnknownHealth) || has_reason(ReasonCode::kUnknownUse)) return Availability::kUnknown;
  return slice.state == SliceState::kUncertain ? Availability::kSilent : Availability::kBusy;
}

SliceInventory::BucketKey SliceInventory::BucketKey::from_verdict(const Verdict& slice) {
  const SliceShape& shape = slice.shape;
  return BucketKey(std::int64_t{shape.host_count} * shape.chips_per_host, shape.host_count, shape.chips_per_host,
                   shape.is_ranked, get_slice_class(slice), extract_zone(slice.scope), slice.is_simulated());
}

bool SliceInventory::BucketKey::matches_type(const SliceRequirements& requirements) const {
  const Filter& filter = requirements.filter;
  return requirements.chips_per_host.value_or(chips_per_host) == chips_per_host &&
         filter.matches(SliceClass{slice_class.pod_type, slice_class.topology, filter.subcluster});
}

bool SliceInventory::BucketKey::meets_requirements(const SliceRequirements& requirements) const {
  return slice_class.subcluster == requirements.filter.subcluster && matches_type(requirements) &&
         requirements.validate_layout(host_count, chips_per_host).has_value();
}

void SliceInventory::apply_transition(const Transition<SharedVerdict>& transition) {
  const auto& [before, after] = transition;
  if (before && after && get_availability(*before) == get_availability(*after) &&
      BucketKey::from_verdict(*before) == BucketKey::from_verdict(*after))
    return;
  // `after` is added first, so that a change of availability alone never empties the bucket.
  for (const auto& [slice, is_present] : {std::pair(after.get(), true), std::pair(before.get(), false)}) {
    if (slice == nullptr) continue;
    const auto [bucket, is_new] = buckets_.try_emplace(BucketKey::from_verdict(*slice));
    SliceSet& slice_set = bucket->second.at(std::to_underlying(get_availability(*slice)));
    slice_set.slices.set(slice->dense_id, is_present);
    is_present ? ++slice_set.size : --slice_set.size;
    const bool is_empty = std::ranges::all_of(bucket->second, [](const SliceSet& set) { return set.size == 0; });
    if (is_empty) buckets_.erase(bucket);
    if (is_new || is_empty) ++shapes_version_;
  }
}

bool SliceInventory::has_real_slices() const {
  return std::ranges::any_of(buckets_, [](const auto& bucket) { return !bucket.first.is_simulated; });
}

bool SliceInventory::matches_selectors(const Verdict& slice, const SliceRequirements& requirements,
                                       std::size_t slice_index) {
  const auto selectors = requirements.get_worker_selectors(slice_index);
  if (requirements.filter.selector.empty() && selectors.empty()) return true;
  const std::size_t per_host = selectors.size() / slice.shape.host_count;
  for (std::size_t host = 0; host < slice.hosts.size(); ++host) {
    const Labels& labels = slice.hosts[host].report->labels;
    if (!requirements.filter.selector.matches(labels)) return false;
    // A slice name in a worker selector is only a preference, so kSliceNameLabel is ignored.
    for (std::size_t worker = host * per_host; worker < std::min(selectors.size(), (host + 1) * per_host); ++worker) {
      if (!selectors[worker].matches(labels, kSliceNameLabel)) return false;
    }
  }
  return true;
}

SliceList SliceInventory::find_candidates(const Search& search, std::size_t slice_index, std::size_t limit) const {
  const auto& [bucket_key, bucket] = search.bucket;
  const bool is_by_name = !search.requirements.names.empty();
  const SparseBitset* matching = search.selection.get_matching_slices(slice_index, bucket_key);
  SliceList candidates;
  for (auto [key, slice] : search.selection.get_named_slices(slice_index)) {
    ++search_cost_;
    if (is_by_name) std::tie(key.zone, key.is_simulated) = std::tie(bucket_key.zone, bucket_key.is_simulated);
    if (key == bucket_key && get_availability(*slice) <= search.worst_availability &&
        (matching == nullptr || matching->contains(slice->dense_id)) && !search.is_blocked(*slice))
      candidates.push_back(slice);
  }
  if (is_by_name) return candidates;
  const std::set preferred(std::from_range, candidates);
  for (const SliceSet& slice_set : std::span(bucket).first(std::to_underlying(search.worst_availability) + 1)) {
    for (const DenseId dense_id : matching == nullptr ? slice_set.slices : slice_set.slices & *matching) {
      if (candidates.size() >= limit) return candidates;
      ++search_cost_;
      const SharedVerdict& slice = slices_.get_verdict(dense_id);
      if (!preferred.contains(slice) && !search.is_blocked(*slice)) candidates.push_back(slice);
    }
  }
  return candidates;
}

SliceList SliceInventory::choose_slices(const Search& search, std::span<const std::size_t> slice_indexes) const {
  const SliceRequirements& requirements = search.requirements;
  const std::size_t count = slice_indexes.empty() ? requirements.slice_count : slice_indexes.size();
  if (requirements.names.empty() && requirements.worker_selectors.empty()) return find_candidates(search, 0, count);

  std::map<std::size_t, std::vector<std::size_t>> indexes_by_group;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t index = slice_indexes.empty() ? i : slice_indexes[i];
    indexes_by_group[search.selection.get_group_index(index)].push_back(index);
  }
  BipartiteMatching<SharedVerdict> matching;
  // `count` candidates per group suffice, because all groups together use at most `count` slices.
  for (const auto& indexes : indexes_by_group | std::views::values)
    matching.add_group(find_candidates(search, indexes.front(), count), indexes.size());
  SliceList chosen(requirements.slice_count);
  for (const auto& [group, indexes] : indexes_by_group | std::views::values | std::views::enumerate) {
    for (const auto& [index, slice] : std::views::zip(indexes, matching.list_items(group))) chosen[index] = slice;
  }
  std::erase(chosen, nullptr);
  return chosen;
}

SliceInventory::Plan SliceInventory::make_plan(const SliceRequirements& requirements, const BlockerLookup& find_blocker,
                                               bool can_wait) const {
  Plan plan;
  Selection selection(*this, requirements);
  std::ptrdiff_t max_ready_count = -1;
  for (const auto& bucket : buckets_) {
    ++search_cost_;
    if (!bucket.first.meets_requirements(requirements) || selection.is_excluded_as_simulated(bucket.first) ||
        (!can_wait && requirements.names.empty() &&
         std::cmp_less(bucket.second.front().size, requirements.slice_count)))
      continue;
    auto ready = choose_slices({requirements, selection, bucket, Availability::kReady, find_blocker});
    if (std::ssize(ready) == requirements.slice_count) return {.granted = std::move(ready)};
    if (!can_wait || std::ssize(ready) <= max_ready_count) continue;
    auto awaited = choose_slices({requirements, selection, bucket, Availability::kReserved, nullptr});
    if (std::ssize(awaited) < requirements.slice_count) continue;
    max_ready_count = std::ssize(ready);
    plan.awaited = std::move(awaited);
    plan.awaited.append_range(ready);
  }
  return plan;
}

SliceList SliceInventory::find_replacements(const SliceRequirements& requirements, const HeldSlice& held,
                                            std::span<const std::size_t> slice_indexes) const {
  BucketKey key = BucketKey::from_verdict({.scope = held.scope, .shape = held.shape});
  key.slice_class.subcluster = requirements.filter.subcluster;
  Selection selection(*this, requirements);
  for (const bool is_simulated : {false, true}) {
    key.is_simulated = is_simulated;
    const auto bucket = buckets_.find(key);
    if (bucket == buckets_.end() || selection.is_excluded_as_simulated(key)) continue;
    auto chosen = choose_slices({requirements, selection, *bucket, Availability::kReady, nullptr}, slice_indexes);
    if (chosen.size() == slice_indexes.size()) return chosen;
  }
  return {};
}

}  // namespace slicewatch
