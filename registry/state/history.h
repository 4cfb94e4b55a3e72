#pragma once

#include <deque>
#include <unordered_map>

#include "registry/fleet/fleet.h"
#include "registry/state/write_batch.h"

namespace slicewatch {

// The retained events. Only committed events are visible, so a crash never loses an event that a client has read.
class History {
 public:
  // An immutable snapshot, which another thread may read.
  struct Snapshot {
    std::vector<EventBatch> batches;
    std::int64_t last_sequence = 0;  // later events in `batches` are not committed yet
  };

  History(Fleet& fleet, const WriteBatch& stored, WriteBatch& pending_writes, WallOffset clock, Time now);

  // Sets the timestamp of subsequent events.
  void set_time(Time now) { now_ = now; }
  void set_clock(WallOffset clock) { clock_ = clock; }
  void add_event(Event event);
  void record_transitions(const Fleet::Transitions& transitions);
  // Adds the event `registry_started`, and suppresses the events of the slices in `restored`.
  void record_startup(const Fleet::Transitions& restored);
  // Ends the suppression after startup at `get_suppression_end`, and prunes events over the configured age or count.
  void apply_timeouts();
  // Moves the new events to the pending writes.
  void flush_pending_events();
  void acknowledge_commit(const WriteBatch& committed);

  // Returns the sequence number up to which events have been pruned.
  std::int64_t get_pruned_sequence() const {
    return batches_.empty() ? last_committed_ : std::min(last_committed_, batches_.front()->front().sequence - 1);
  }
  std::int64_t get_last_sequence() const { return last_committed_; }
  bool is_fully_committed() const { return last_committed_ == sequence_.get_value(); }
  // The snapshot has at least `count` events with a sequence number above `after`, if that many exist.
  Snapshot make_snapshot(std::int64_t after, std::size_t count = SIZE_MAX) const;

 private:
  Time get_suppression_end() const;
  void end_suppression(const Verdict& before, const Verdict* after);

  Fleet& fleet_;
  WriteBatch& pending_writes_;
  Counter sequence_;
  WallOffset clock_;
  Time start_time_;
  Time last_reconnect_time_;  // the most recent first heartbeat of a restored host
  Time now_;
  std::deque<EventBatch> batches_;
  std::vector<Event> pending_events_;
  std::int64_t last_committed_;
  // The action of each restored slice's last event, by slice id. Every slice is briefly uncertain after startup, and
  // gets an event only if it does not return to that state.
  std::unordered_map<std::string, std::string> suppressed_slices_;
};

}  // namespace slicewatch
