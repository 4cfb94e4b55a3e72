#pragma once

#include <array>
#include <numeric>

#include "model/verdict.h"

namespace slicewatch {

// The number of slices in each state.
class SliceStateCounts {
 public:
  void add(SliceState state, int slice_count) { counts_by_state_.at(static_cast<std::size_t>(state)) += slice_count; }

  SliceStateCounts& operator+=(const SliceStateCounts& other) {
    for (std::size_t i = 0; i < counts_by_state_.size(); ++i) counts_by_state_.at(i) += other.counts_by_state_.at(i);
    return *this;
  }

  int get_count(SliceState state) const { return counts_by_state_.at(static_cast<std::size_t>(state)); }
  int count_all() const { return std::accumulate(counts_by_state_.begin(), counts_by_state_.end(), 0); }
  int count_intact() const { return count_all() - get_count(SliceState::kBroken) - get_count(SliceState::kUncertain); }
  int count_meeting_goal(Goal goal) const {
    return goal == Goal::kReady ? get_count(SliceState::kReady) : count_intact();
  }

  bool operator==(const SliceStateCounts&) const = default;

 private:
  std::array<int, get_enum_names(SliceState{}).size()> counts_by_state_{};
};

}  // namespace slicewatch
