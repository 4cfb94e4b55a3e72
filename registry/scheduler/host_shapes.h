#pragma once

#include "registry/fleet/fleet.h"
#include "registry/scheduler/scheduler_records.h"

namespace slicewatch {

// The host shapes that the fleet has or once had, so that an autoscaler can scale up from zero hosts.
class HostShapes {
 public:
  HostShapes(const FleetConfig& config, const SchedulerRecords& stored, SchedulerRecords& pending_writes);

  void apply_transition(const Transition<HostView>& transition);
  // Throws OperationError if the shape `id` is unknown or has live hosts.
  void forget_shape(const std::string& id);
  void add_supply(Demand& demand) const;

 private:
  static constexpr std::size_t kMaxStoredShapes = 4096;

  struct Entry {
    int live_host_count = 0;
    bool is_stored = false;
  };

  void update_host_count(const HostView& host, int delta);

  const FleetConfig& config_;
  SchedulerRecords& pending_writes_;
  std::map<HostShape, Entry> entries_;
};

}  // namespace slicewatch
