#pragma once

#include <map>
#include <set>

#include "model/reservation.h"

namespace slicewatch {

// The selectors of a SliceRequirements, factored so that each distinct part is looked up once in the label index.
struct WorkerSelection {
  // Consecutive workers of one slice.
  struct WorkerRange {
    std::size_t group_index = 0;
    std::size_t first_worker = 0;
    std::size_t last_worker = 0;
  };

  explicit WorkerSelection(const SliceRequirements& requirements);

  std::size_t get_group_index(std::size_t slice_index) const {
    return group_indexes.empty() ? 0 : group_indexes[slice_index];
  }
  // Counts the values in `ranges_by_selector` and `preferred_names`, which bound the cost of a search.
  std::size_t count_values() const;

  Selector common_selector;                                         // the terms that every host must match
  std::map<Selector, std::vector<WorkerRange>> ranges_by_selector;  // all other terms, except those for the slice name
  // Slices whose workers have the same selectors form a group. Without worker selectors, there is one group.
  std::vector<std::size_t> group_indexes;              // by slice index
  std::vector<std::set<std::string>> preferred_names;  // by group index

 private:
  void add_group(std::span<const Selector> selectors);
};

}  // namespace slicewatch
