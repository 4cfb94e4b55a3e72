#include "registry/api/event_streams.h"

#include "os/clock.h"
#include "protocol/event_json.h"
#include "protocol/problem.h"

namespace slicewatch {
namespace {

constexpr std::size_t kMaxStreams = 2000;
constexpr int kMaxStreamsPerToken = 1000;
constexpr std::size_t kMaxEventsPerWrite = 256;
// After this many filtered-out events the cursor is sent, so that the client does not resume from a pruned event.
constexpr std::int64_t kMaxSkippedEvents = 32;
constexpr std::size_t kMaxCachedFrames = 4096;
constexpr Millis kMaxSendDuration{2};  // before `send_events` yields to heartbeats
constexpr std::chrono::seconds kKeepAliveInterval{5};

}  // namespace

std::string format_history_gap(std::int64_t sequence, const History& history) {
  if (sequence > history.get_last_sequence())
    return fmt::format("event {} is from another history: the last event is {}", sequence, history.get_last_sequence());
  return fmt::format("events {} to {} have been pruned: reload the current state", sequence + 1,
                     history.get_pruned_sequence());
}

void EventStreams::add_subscriber(const ResponseWriter& writer, const Token& token, EventFilter filter,
                                  std::int64_t sequence) {
  if (subscribers_.size() >= kMaxStreams)
    throw HttpError(429, fmt::format("the registry is at its limit of {} event streams", kMaxStreams));
  if (std::ranges::count(subscribers_, token.digest, &Subscriber::token_digest) >= kMaxStreamsPerToken)
    throw HttpError(429,
                    fmt::format("the token {} is at its limit of {} event streams", token.name, kMaxStreamsPerToken));
  writer.start_stream("text/event-stream");
  // The id lets a client that has received no event resume without a gap.
  writer.write(fmt::format("id: {}\n\n", sequence));
  subscribers_.push_front({writer, token.name, token.digest, std::move(filter), sequence, get_monotonic_time()});
  send_events();
}

void EventStreams::close_streams() {
  for (const Subscriber& subscriber : std::exchange(subscribers_, {})) subscriber.writer.end_stream();
}

void EventStreams::send_events() {
  const Time start_time = get_monotonic_time();
  bool has_backlog = false;
  for (std::size_t remaining_count = subscribers_.size(); remaining_count > 0; --remaining_count) {
    Subscriber& subscriber = subscribers_.front();
    if (!serve_subscriber(subscriber, start_time)) {
      subscriber.writer.end_stream();
      subscribers_.pop_front();
      continue;
    }
    has_backlog |= subscriber.scanned_sequence < history_.get_last_sequence() && subscriber.writer.is_drained();
    subscribers_.splice(subscribers_.end(), subscribers_, subscribers_.begin());
    if (remaining_count % 16 == 0 && get_monotonic_time() - start_time > kMaxSendDuration) {
      has_backlog = true;
      break;
    }
  }
  if (subscribers_.empty()) frame_cache_.clear();
  if (!has_backlog || std::exchange(is_send_scheduled_, true)) return;
  // Unlike a posted task, a timer runs after pending socket events.
  loop_.schedule_after(Millis(0), [this] {
    is_send_scheduled_ = false;
    send_events();
  });
}

bool EventStreams::serve_subscriber(Subscriber& subscriber, Time now) {
  auto& [writer, token_name, token_digest, filter, scanned_sequence, last_write_time, sent_sequence] = subscriber;
  if (!writer.is_open()) return false;
  const bool needs_keep_alive = now >= last_write_time + kKeepAliveInterval;
  if ((scanned_sequence == history_.get_last_sequence() && !needs_keep_alive) || !writer.is_drained()) return true;
  const auto token = tokens_.get_tokens_by_name().find(token_name);
  if (token == tokens_.get_tokens_by_name().end() || token->second.digest != token_digest) return false;
  if (scanned_sequence < history_.get_pruned_sequence()) {
    const std::string detail = format_history_gap(scanned_sequence, history_);
    writer.write(fmt::format("event: gone\ndata: {}\n\n", encode_problem(410, get_status_title(410), detail)));
    return false;
  }
  std::string output;
  const History::Snapshot snapshot = history_.make_snapshot(scanned_sequence, kMaxEventsPerWrite);
  for (const EventBatch& batch : snapshot.batches) {
    for (const Event& event : *batch) {
      if (event.sequence <= scanned_sequence || event.sequence > snapshot.last_sequence) continue;
      scanned_sequence = event.sequence;
      if (!filter.matches(event)) continue;
      output += get_frame(event);
      sent_sequence = event.sequence;
    }
  }
  if ((output.empty() && needs_keep_alive) || scanned_sequence - sent_sequence >= kMaxSkippedEvents) {
    output += fmt::format("id: {}\n\n", scanned_sequence);
    sent_sequence = scanned_sequence;
  }
  if (!output.empty()) {
    writer.write(output);
    last_write_time = now;
  }
  return true;
}

const std::string& EventStreams::get_frame(const Event& event) {
  if (frame_cache_.size() > kMaxCachedFrames) frame_cache_.erase(frame_cache_.begin());
  std::string& frame = frame_cache_[event.sequence];
  if (frame.empty()) frame = fmt::format("id: {}\ndata: {}\n\n", event.sequence, encode_event(event));
  return frame;
}

}  // namespace slicewatch
