#include "model/worker_selection.h"

namespace slicewatch {

WorkerSelection::WorkerSelection(const SliceRequirements& requirements)
    : common_selector(requirements.filter.selector.merge_common_terms(requirements.worker_selectors)) {
  if (requirements.worker_selectors.empty()) {
    add_group({});
    return;
  }
  std::vector<std::span<const Selector>> groups;
  for (int slice_index = 0; slice_index < requirements.slice_count; ++slice_index) {
    const auto selectors = requirements.get_worker_selectors(slice_index);
    const auto equal_group =
        std::ranges::find_if(groups, [&](auto group) { return std::ranges::equal(group, selectors); });
    group_indexes.push_back(equal_group - groups.begin());
    if (equal_group != groups.end()) continue;
    groups.push_back(selectors);
    add_group(selectors);
  }
}

void WorkerSelection::add_group(std::span<const Selector> selectors) {
  const std::size_t group_index = preferred_names.size();
  std::set<std::string>& names = preferred_names.emplace_back();
  for (std::size_t first = 0, end = 0; first < selectors.size(); first = end) {
    while (end < selectors.size() && selectors[end] == selectors[first]) ++end;
    names.insert_range(selectors[first].get_required_values(kSliceNameLabel));
    std::vector<Selector::Term> terms;
    for (const Selector::Term& term : selectors[first].get_terms()) {
      if (term.key != kSliceNameLabel && !std::ranges::binary_search(common_selector.get_terms(), term))
        terms.push_back(term);
    }
    if (!terms.empty()) ranges_by_selector[Selector(std::move(terms))].push_back({group_index, first, end - 1});
  }
}

std::size_t WorkerSelection::count_values() const {
  std::size_t count = 0;
  for (const auto& [selector, ranges] : ranges_by_selector) count += selector.count_values();
  for (const auto& names : preferred_names) count += names.size();
  return count;
}

}  // namespace slicewatch
