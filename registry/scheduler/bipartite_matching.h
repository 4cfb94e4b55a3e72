#pragma once

#include <unordered_map>
#include <vector>

namespace slicewatch {

// Maximum bipartite matching of items to groups by augmenting paths. A group accepts only the items in its candidate
// list, prefers earlier candidates, and may receive several items.
template <typename Item>
class BipartiteMatching {
 public:
  // Adds a group with the next index, and assigns up to `item_count` of `candidates` to the group.
  void add_group(std::vector<Item> candidates, std::size_t item_count) {
    candidates_.push_back(std::move(candidates));
    first_untried_.push_back(0);
    for (std::size_t assigned_count = 0; assigned_count < item_count; ++assigned_count) {
      std::vector<bool> visited(candidates_.size());
      if (!find_augmenting_path(candidates_.size() - 1, visited)) return;
    }
  }

  std::vector<Item> list_items(std::size_t group) const {
    std::vector<Item> items;
    for (const Item& item : candidates_[group]) {
      const auto owner = owners_.find(item);
      if (owner != owners_.end() && owner->second == group) items.push_back(item);
    }
    return items;
  }

 private:
  bool find_augmenting_path(std::size_t group, std::vector<bool>& visited) {
    visited[group] = true;
    // An assigned item never becomes free again, so each candidate is tested only once.
    for (std::size_t& next = first_untried_[group]; next < candidates_[group].size();) {
      if (owners_.emplace(candidates_[group][next++], group).second) return true;
    }
    for (const Item& item : candidates_[group]) {
      std::size_t& owner = owners_.at(item);
      if (!visited[owner] && find_augmenting_path(owner, visited)) {
        owner = group;
        return true;
      }
    }
    return false;
  }

  std::vector<std::vector<Item>> candidates_;  // by group
  std::vector<std::size_t> first_untried_;     // by group
  std::unordered_map<Item, std::size_t> owners_;
};

}  // namespace slicewatch
