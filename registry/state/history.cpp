#include "registry/state/history.h"

#include <algorithm>

namespace slicewatch {
namespace {

// The last batch is rewritten as it grows, so larger batches slow down commits and smaller batches add records.
constexpr std::size_t kMaxBatchSize = 32;
constexpr std::size_t kMaxEventMessageLength = 400;
constexpr const char* kSequenceCounter = "event";

std::string make_record_id(const EventBatch& batch) { return fmt::format("{:016}", batch->front().sequence); }

bool has_silent_host(const Verdict& slice) {
  return std::ranges::contains(slice.reasons, ReasonCode::kSilentHost, &Reason::code);
}

std::size_t count_non_silent_reasons(const Verdict& slice) {
  return slice.reasons.size() - std::ranges::count(slice.reasons, ReasonCode::kSilentHost, &Reason::code);
}

}  // namespace

History::History(Fleet& fleet, const WriteBatch& stored, WriteBatch& pending_writes, WallOffset clock, Time now)
    : fleet_(fleet),
      pending_writes_(pending_writes),
      sequence_(kSequenceCounter, get_counter(stored, kSequenceCounter), pending_writes.counters),
      clock_(clock),
      start_time_(now),
      last_reconnect_time_(now),
      now_(now),
      last_committed_(sequence_.get_value()) {
  for (const auto& [id, batch] : stored.events) batches_.push_back(batch);
}

void History::add_event(Event event) {
  event.sequence = sequence_.increment_value();
  event.monotonic_time = now_;
  event.wall_time = clock_.to_wall(now_);
  event.uptime = fleet_.get_uptime(now_);
  if (event.message.size() > kMaxEventMessageLength)
    event.message = truncate_text(event.message, kMaxEventMessageLength);
  pending_events_.push_back(std::move(event));
}

void History::record_startup(const Fleet::Transitions& restored) {
  for (const auto& transition : restored.slices) suppressed_slices_.try_emplace(transition.after->id);
  for (const EventBatch& batch : batches_) {
    for (const Event& event : *batch) {
      if (event.kind != EventKind::kSlice) continue;
      const auto entry = suppressed_slices_.find(event.slice.id);
      if (entry != suppressed_slices_.end()) entry->second = event.action;
    }
  }
  add_event({EventKind::kRegistry, "started", {}, "restored " + format_count(restored.hosts.size(), "host")});
}

// Each reconnecting host extends the suppression, up to the grace period, because a large fleet reconnects slowly.
Time History::get_suppression_end() const {
  const LivenessConfig config = fleet_.get_scaled_timeouts();
  return std::min(last_reconnect_time_, start_time_ + config.grace_period) + config.silent_after;
}

void History::record_transitions(const Fleet::Transitions& transitions) {
  for (const auto& [before, after] : transitions.hosts) {
    HostView previous = before;
    if (before.report && before.state == HostState::kSilent && before.last_heartbeat_time <= start_time_ &&
        now_ < get_suppression_end() && after.state == HostState::kAlive) {
      previous.state = HostState::kAlive;
      last_reconnect_time_ = now_;
    }
    if (auto event = make_change_event(previous, after)) add_event(std::move(*event));
  }
  for (const EntityRef& host : transitions.rebound_hosts)
    add_event({EventKind::kHost, "rebound", host, "the dead host reported with a different key"});
  for (const auto& [before, after] : transitions.slices) {
    if (before && suppressed_slices_.contains(before->id)) {
      if (!after || !has_silent_host(*after) || count_non_silent_reasons(*before) != count_non_silent_reasons(*after))
        end_suppression(*before, after.get());
    } else if (auto event = make_change_event(before.get(), after.get())) {
      add_event(std::move(*event));
    }
  }
}

void History::end_suppression(const Verdict& before, const Verdict* after) {
  const std::string last_action = suppressed_slices_.extract(before.id).mapped();
  if (after != nullptr && count_non_silent_reasons(before) == count_non_silent_reasons(*after) &&
      (last_action.empty() ? !has_silent_host(*after) : last_action == to_string(after->state)))
    return;
  auto event = make_change_event(&before, after);
  if (!event) {
    // The state is unchanged since startup but differs from the last event. Culprits must not be counted twice.
    event = make_change_event(nullptr, after);
    if (event) event->faulty_hosts.clear();
  }
  if (event) add_event(std::move(*event));
}

void History::apply_timeouts() {
  while (!suppressed_slices_.empty() && now_ >= get_suppression_end()) {
    const SharedVerdict slice = fleet_.get_slices().find_slices(suppressed_slices_.begin()->first).front();
    end_suppression(*slice, slice.get());
  }
  const FleetConfig& config = fleet_.get_config();
  while (!batches_.empty() &&
         (batches_.front()->back().uptime + config.max_history_age < fleet_.get_uptime(now_) ||
          sequence_.get_value() - batches_.front()->back().sequence >= config.max_history_events)) {
    pending_writes_.events[make_record_id(batches_.front())] = nullptr;
    batches_.pop_front();
  }
}

void History::flush_pending_events() {
  for (auto next = pending_events_.begin(); next != pending_events_.end();) {
    std::vector<Event> batch;
    batch.reserve(kMaxBatchSize);
    // A batch is pruned only when its last event expires, so it may span at most 1/32 of the retention period.
    if (!batches_.empty() && batches_.back()->size() < kMaxBatchSize &&
        batches_.back()->front().uptime + fleet_.get_config().max_history_age / 32 > fleet_.get_uptime(now_)) {
      batch.assign_range(*batches_.back());
      batches_.pop_back();
    }
    while (next != pending_events_.end() && batch.size() < kMaxBatchSize) batch.push_back(std::move(*next++));
    batches_.push_back(std::make_shared<const std::vector<Event>>(std::move(batch)));
    pending_writes_.events[make_record_id(batches_.back())] = batches_.back();
  }
  pending_events_ = std::vector<Event>();
}

void History::acknowledge_commit(const WriteBatch& committed) {
  last_committed_ = std::max(last_committed_, get_counter(committed, kSequenceCounter));
}

History::Snapshot History::make_snapshot(std::int64_t after, std::size_t count) const {
  Snapshot snapshot{.last_sequence = last_committed_};
  auto batch =
      std::ranges::upper_bound(batches_, after, {}, [](const auto& events) { return events->back().sequence; });
  for (; batch != batches_.end() && std::cmp_less_equal((*batch)->front().sequence - after, count); ++batch)
    snapshot.batches.push_back(*batch);
  return snapshot;
}

}  // namespace slicewatch
