#pragma once

#include <map>

#include "transport/response_writer.h"

namespace slicewatch {

// Requests that wait for a change. A change only marks its topic. Predicates are then evaluated in 1 ms steps,
// round-robin over topics and tokens, so that no number of long polls delays another request.
class LongPolls {
 public:
  static constexpr std::size_t kMaxPolls = 100'000;
  static constexpr std::size_t kMaxPollsPerClient = 90'000;
  static constexpr std::size_t kMaxBytesPerClient = std::size_t{32} << 20U;

  struct Poll {
    ResponseWriter writer;
    std::function<bool()> is_ready;
    Task respond;
    std::size_t byte_count = 0;  // the size of the selectors and names that the callbacks capture
  };
  // Schedules `respond` of a poll that has finished waiting.
  using ResumeFunction = std::function<void(const ResponseWriter&, Task respond)>;

  LongPolls(EventLoop& loop, ResumeFunction resume) : loop_(loop), resume_(std::move(resume)) {}

  // Calls `poll.respond` when `poll.is_ready` returns true, `timeout` expires or the client disconnects. Evaluates
  // `is_ready` now and after each change of `topic`. Throws HttpError 429.
  void add_poll(std::string topic, Millis timeout, Poll poll);
  void notify_topic(const std::string& topic);
  // Must be called periodically.
  void finish_expired_polls(Time now);
  void fail_pending_polls(const HttpError& error);
  bool empty() const { return entries_.empty(); }

 private:
  using Group = std::pair<std::string, ClientId>;  // one client's polls of one topic
  struct Key {
    Group group;
    std::int64_t serial = 0;

    auto operator<=>(const Key&) const = default;
  };
  struct Entry {
    Poll poll;
    Time deadline;
  };
  using Entries = std::map<Key, Entry>;
  // The progress of one evaluation pass over a group.
  struct Scan {
    std::int64_t last_serial = 0;
    bool must_repeat = false;  // the topic changed during the pass
  };
  struct Usage {
    std::size_t poll_count = 0;
    std::size_t byte_count = 0;
  };

  void finish_poll(Entries::iterator entry);
  void schedule_step(Millis delay);
  void run_step();
  void evaluate_next_poll();

  EventLoop& loop_;
  ResumeFunction resume_;
  Entries entries_;
  std::map<std::pair<Time, std::int64_t>, Entries::iterator> by_deadline_;  // keyed by deadline and serial
  std::map<Group, Scan> scans_;
  Group last_group_;
  std::map<ClientId, Usage> usage_by_client_;
  std::int64_t last_serial_ = 0;
  bool is_step_scheduled_ = false;
};

}  // namespace slicewatch
