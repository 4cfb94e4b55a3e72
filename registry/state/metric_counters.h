#pragma once

#include "model/timeline.h"
#include "registry/fleet/fleet.h"
#include "util/histogram.h"

namespace slicewatch {

// The state of each slice, and the time that it has spent in each state since the registry started.
class SliceMetrics {
 public:
  // Above this count, single-host slices appear only in the aggregate counts.
  static constexpr std::size_t kMaxSingleHostSeries = 1000;

  struct Entry {
    SharedVerdict slice;
    TimeInStates time_in_states{};
    Time accumulated_until;
    bool has_notice = false;  // stays true until the slice is intact, because a preempted host is soon forgotten

    void accumulate_time(Time now);
  };
  struct Counts {
    SliceStateCounts all;
    SliceStateCounts with_notice;
  };
  using CountMap = std::map<std::pair<std::string, std::string>, Counts>;  // by type and subcluster

  void apply_transition(const Transition<SharedVerdict>& transition, Time now);
  // Returns copies of the entries that have per-slice series, with times accumulated until `now`.
  std::vector<Entry> list_entries(Time now) const;
  const CountMap& get_counts() const { return counts_; }

 private:
  void update_counts(const Entry& entry, int delta);

  std::vector<Entry> entries_;  // by dense id
  SparseBitset multi_host_slices_;
  SparseBitset single_host_slices_;
  CountMap counts_;
};

// The data that is collected only for /metrics.
struct RegistryMetrics {
  void apply_transitions(const Fleet::Transitions& transitions, Time now);

  SliceMetrics slices;
  std::array<int, get_enum_names(HostState{}).size()> host_counts{};  // by HostState
  HttpRequestMetrics requests;
  Histogram loop_lag;
  Histogram commit_durations;
  std::int64_t failed_commit_count = 0;
};

}  // namespace slicewatch
