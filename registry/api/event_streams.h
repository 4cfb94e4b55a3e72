#pragma once

#include <list>

#include "registry/api/token_table.h"
#include "registry/state/history.h"
#include "transport/response_writer.h"

namespace slicewatch {

// Server-sent events. A subscriber is a cursor into the history and gets more events only when its output is drained,
// so a slow subscriber uses no extra memory. It is disconnected after 30 s without reading, and gets a `gone` event if
// its next event has been pruned.
class EventStreams {
 public:
  EventStreams(EventLoop& loop, const History& history, const TokenTable& tokens)
      : loop_(loop), history_(history), tokens_(tokens) {}

  // Streams the events after `sequence`. Throws HttpError 429.
  void add_subscriber(const ResponseWriter& writer, const Token& token, EventFilter filter, std::int64_t sequence);
  // Must be called after each commit, and periodically for keep-alives.
  void send_events();
  void close_streams();
  std::size_t size() const { return subscribers_.size(); }

 private:
  struct Subscriber {
    ResponseWriter writer;
    std::string token_name;
    Digest token_digest;
    EventFilter filter;
    std::int64_t scanned_sequence = 0;
    Time last_write_time;
    std::int64_t sent_sequence = scanned_sequence;  // the client's Last-Event-ID if it reconnects
  };

  // Returns false if the stream must be closed.
  bool serve_subscriber(Subscriber& subscriber, Time now);
  const std::string& get_frame(const Event& event);

  EventLoop& loop_;
  const History& history_;
  const TokenTable& tokens_;
  std::list<Subscriber> subscribers_;
  std::map<std::int64_t, std::string> frame_cache_;  // by sequence; subscribers usually need the same frames
  bool is_send_scheduled_ = false;
};

// Returns the error message for a cursor `sequence` that is outside the retained range of `history`.
std::string format_history_gap(std::int64_t sequence, const History& history);

}  // namespace slicewatch
