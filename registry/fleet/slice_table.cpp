#include "registry/fleet/slice_table.h"

#include <algorithm>
#include <ranges>

#include "model/shape.h"

namespace slicewatch {
namespace {

auto list_persistent_reasons(const SharedVerdict& verdict) {
  return (verdict ? verdict->reasons : std::span<const Reason>()) | std::views::filter(&Reason::is_persistent);
}

// Only slices with persistent reasons are stored, so a network outage or a restart does not rewrite every slice.
void save_verdict(const std::string& id, const SharedVerdict& before, const SharedVerdict& after,
                  FleetRecords& pending_writes) {
  auto old_reasons = list_persistent_reasons(before);
  auto new_reasons = list_persistent_reasons(after);
  if (new_reasons.empty()) {
    if (!old_reasons.empty()) pending_writes.slices[id] = nullptr;
  } else if (!std::ranges::equal(old_reasons, new_reasons, {}, &Reason::get_key, &Reason::get_key) ||
             before->state != after->state || before->shape != after->shape) {
    pending_writes.slices[id] = after;
  }
}

}  // namespace

const Cordon* find_cordon_by_id(const Cordons& cordons, std::string_view id) {
  const auto entry = cordons.find(id);
  return entry == cordons.end() ? nullptr : entry->second.get();
}

const Cordon* SliceTable::find_effective_cordon(const HostView& host) const {
  if (host.assignment && host.assignment->cordon) return host.assignment->cordon.get();
  const auto& membership = host.report->slice;
  return membership && !cordons_.empty() ? find_cordon_by_id(cordons_, make_slice_id(*membership)) : nullptr;
}

SliceTable::Entry* SliceTable::find_or_create_slice(const std::string& id) {
  if (const auto existing = slices_.find(id); existing != slices_.end()) return &*existing;
  const auto [entry, is_new] = new_slices_.try_emplace(id);
  if (is_new) entry->second.dense_id = slices_by_dense_id_.allocate(&*entry);
  return &*entry;
}

void SliceTable::mark_slice_dirty(Entry* entry) {
  if (std::exchange(entry->second.is_dirty, true)) return;
  dirty_slices_.push_back(entry);
  dirty_host_count_ += entry->second.members.size();
}

void SliceTable::add_host(const Host& host) {
  const auto& membership = host.effective_report->slice;
  if (!membership) return;
  Entry* entry = find_or_create_slice(make_slice_id(*membership));
  entry->second.members.push_back(&host);
  get_or_resize(slice_by_host_, host.dense_id) = entry->second.dense_id;
  mark_slice_dirty(entry);
}

void SliceTable::remove_host(const Host& host) {
  const auto slice = find_slice_dense_id(host.dense_id);
  if (!slice) return;
  std::erase(slices_by_dense_id_[*slice]->second.members, &host);
  mark_slice_dirty(slices_by_dense_id_[*slice]);
  slice_by_host_[host.dense_id].reset();
}

void SliceTable::mark_host_slice_dirty(const Host& host) {
  if (const auto slice = find_slice_dense_id(host.dense_id)) mark_slice_dirty(slices_by_dense_id_[*slice]);
}

void SliceTable::restore_verdict(const SharedVerdict& stored) {
  Entry* entry = find_or_create_slice(stored->id);
  entry->second.verdict = stored;
  mark_slice_dirty(entry);
}

void SliceTable::set_overrides(const SliceOverrides& overrides) {
  for (const auto& entry : std::exchange(overrides_, overrides)) mark_slice_dirty(find_or_create_slice(entry.first));
  for (const auto& entry : overrides) mark_slice_dirty(find_or_create_slice(entry.first));
}

void SliceTable::set_cordon(const std::string& id, SharedCordon cordon) {
  cordons_.erase(id);
  if (cordon) cordons_.emplace(id, std::move(cordon));
  if (const auto entry = slices_.find(id); entry != slices_.end()) mark_slice_dirty(&*entry);
}

std::vector<Transition<SharedVerdict>> SliceTable::update_verdicts(Time now, FleetRecords& pending_writes) {
  std::vector<Transition<SharedVerdict>> transitions;
  slices_.merge(new_slices_);
  for (Entry* entry : dirty_slices_) {
    Slice& slice = entry->second;
    slice.is_dirty = false;
    std::optional<Verdict> verdict = compute_verdict(*entry, now);
    if (verdict) verdict->dense_id = slice.dense_id;
    const SharedVerdict before =
        std::exchange(slice.verdict, verdict ? std::make_shared<const Verdict>(std::move(*verdict)) : nullptr);
    const bool was_evaluated = std::exchange(slice.is_evaluated, true);
    if (was_evaluated) update_indexes(*entry, *before, false);
    if (was_evaluated || slice.verdict) transitions.push_back({was_evaluated ? before : nullptr, slice.verdict});
    selector_index_.update_slice(was_evaluated ? before.get() : nullptr, slice.verdict.get());
    save_verdict(entry->first, before, slice.verdict, pending_writes);
    if (slice.verdict) {
      update_indexes(*entry, *slice.verdict, true);
    } else {
      slices_by_dense_id_.release(slice.dense_id);
      slices_.erase(slices_.find(entry->first));
    }
  }
  dirty_slices_.clear();
  dirty_host_count_ = 0;
  return transitions;
}

void SliceTable::update_indexes(const Entry& entry, const Verdict& verdict, bool is_present) {
  const auto class_entry = class_indexes_.try_emplace(get_slice_class(verdict)).first;
  auto& [counts, by_state] = class_entry->second;
  counts.add(verdict.state, is_present ? 1 : -1);
  by_state.at(std::to_underlying(verdict.state)).set(verdict.dense_id, is_present);
  if (counts.count_all() == 0) class_indexes_.erase(class_entry);
  if (verdict.state >= SliceState::kInUse) return;
  auto& slices = unhealthy_slices_.at(std::to_underlying(verdict.state));
  if (is_present) slices.emplace(entry.first, entry.second);
  if (!is_present) slices.erase(entry.first);
}

std::optional<Verdict> SliceTable::compute_verdict(const Entry& entry, Time now) const {
  const auto& [id, slice] = entry;
  const Cordon* cordon = find_cordon_by_id(cordons_, id);
  const Verdict* previous = slice.verdict.get();
  if (!slice.members.empty())
    return evaluate_slice({std::from_range, slice.members | std::views::transform(&Host::get_view)}, previous, now,
                          cordon);
  const auto slice_override = overrides_.find(id);
  if (slice_override == overrides_.end()) return std::nullopt;
  return evaluate_empty_slice(make_expected_membership(slice_override->second, previous), previous, now, cordon);
}

std::vector<SharedVerdict> SliceTable::find_slices(std::string_view id_or_name) const {
  if (const auto entry = slices_.find(id_or_name); entry != slices_.end()) return {entry->second.verdict};
  std::vector<SharedVerdict> matches;
  const std::string prefix = make_slice_id_prefix(id_or_name);
  for (auto entry = slices_.lower_bound(prefix); entry != slices_.end() && entry->first.starts_with(prefix); ++entry) {
    const auto& [id, slice] = *entry;
    if (slice.verdict->name == id_or_name && !overrides_.contains(id)) matches.push_back(slice.verdict);
  }
  for (const auto& [id, slice_override] : overrides_) {
    if (slice_override.alias != id_or_name && slice_override.name != id_or_name) continue;
    if (const auto entry = slices_.find(id); entry != slices_.end()) matches.push_back(entry->second.verdict);
  }
  return matches;
}

SharedVerdict SliceTable::find_host_verdict(const Host& host) const {
  const auto slice = find_slice_dense_id(host.dense_id);
  return slice && slices_by_dense_id_[*slice]->second.is_evaluated ? get_verdict(*slice) : nullptr;
}

std::string_view SliceTable::get_host_slice_id(const Host& host) const {
  const auto slice = find_slice_dense_id(host.dense_id);
  return slice ? std::string_view(slices_by_dense_id_[*slice]->first) : "";
}

std::span<const Host* const> SliceTable::get_members(std::string_view id) const {
  for (const SliceMap* slices : {&slices_, &new_slices_}) {
    if (const auto entry = slices->find(id); entry != slices->end()) return entry->second.members;
  }
  return {};
}

std::vector<const Host*> SliceTable::list_members_by_prefix(std::string_view id_prefix, std::size_t max_count) const {
  std::vector<const Host*> hosts;
  for (const SliceMap* slices : {&slices_, &new_slices_}) {
    for (auto it = slices->lower_bound(id_prefix); it != slices->end() && it->first.starts_with(id_prefix); ++it) {
      if (hosts.size() + it->second.members.size() > max_count) return {};
      hosts.append_range(it->second.members);
    }
  }
  return hosts;
}

std::function<bool(const Verdict&)> SliceTable::make_predicate(const Filter& filter) const {
  const auto selected = filter.selector.empty() ? std::nullopt : std::optional(select_slices(filter.selector));
  const bool has_class = filter.type || filter.topology || filter.subcluster;
  return [filter, selected, has_class](const Verdict& slice) {
    return (!selected || selected->contains(slice.dense_id)) && (!has_class || filter.matches(get_slice_class(slice)));
  };
}

PartialPage<SharedVerdict> SliceTable::list_slices(const Filter& filter, std::optional<SliceState> state,
                                                   const PageRequest& request, std::string_view name_substring,
                                                   PartialPage<SharedVerdict> page) const {
  const auto matches_filter = make_predicate(filter);
  const auto make_item = [&](const Slice& slice) {
    const bool is_match = (!state || state == slice.verdict->state) && slice.verdict->name.contains(name_substring);
    return is_match && matches_filter(*slice.verdict) ? std::optional(slice.verdict) : std::nullopt;
  };
  if (!filter.selector.empty() && select_slices(filter.selector).size() <= kMaxSortedCandidates) {
    SliceRefMap candidates;
    for (const DenseId dense_id : select_slices(filter.selector))
      candidates.emplace(slices_by_dense_id_[dense_id]->first, slices_by_dense_id_[dense_id]->second);
    return read_page(candidates, request.copy_without_scan_limit(), make_item, get_slice_weight, std::move(page));
  }
  if (!state || state >= SliceState::kInUse)
    return read_page(slices_, request, make_item, get_slice_weight, std::move(page));
  const SliceRefMap& slices_in_state = unhealthy_slices_.at(std::to_underlying(*state));
  return read_page(slices_in_state, request, make_item, get_slice_weight, std::move(page));
}

SliceStateCounts SliceTable::count_slices(const Filter& filter) const {
  const SparseBitset* selected = filter.selector.empty() ? nullptr : &select_slices(filter.selector);
  SliceStateCounts sum;
  for (const auto& [slice_class, index] : class_indexes_) {
    if (!filter.matches(slice_class)) continue;
    if (selected == nullptr) sum += index.counts;
    for (std::size_t state = 0; selected != nullptr && state < index.by_state.size(); ++state)
      sum.add(static_cast<SliceState>(state), static_cast<int>((index.by_state.at(state) & *selected).size()));
  }
  return sum;
}

std::map<std::string, SliceStateCounts> SliceTable::count_by_type(const Filter& filter) const {
  std::map<std::string, SliceStateCounts> counts_by_type;
  const auto pod_types = class_indexes_ | std::views::keys | std::views::transform(&SliceClass::pod_type);
  for (const std::string& type : std::set(std::from_range, pod_types)) {
    Filter type_filter = filter;
    type_filter.type = parse_accelerator_type(type);
    // A type without a size would match every slice of its generation.
    if (!type_filter.type->size || (filter.type && !filter.type->matches_pod_type(type))) continue;
    if (const SliceStateCounts counts = count_slices(type_filter); counts.count_all() > 0)
      counts_by_type[type] = counts;
  }
  return counts_by_type;
}

void SliceTable::validate_filter_type(const Filter& filter) const {
  if (!filter.type) return;
  const Generation* generation = filter.type->get_generation();
  const AcceleratorType family{filter.type->family};
  const auto is_in_family = [&](const auto& entry) { return family.matches_pod_type(entry.first.pod_type); };
  if (generation == nullptr && std::ranges::none_of(class_indexes_, is_in_family))
    throw_unknown_type(filter.type->to_string());
  if (generation == nullptr || !filter.type->size) return;
  // Throws if the size is invalid for the generation or contradicts the topology.
  const auto topology = filter.topology ? std::optional(parse_topology(*filter.topology)) : std::nullopt;
  count_chips(*generation, *filter.type, topology);
}

}  // namespace slicewatch
