#include "registry/api/long_polls.h"

#include <fmt/format.h>

#include "os/clock.h"

namespace slicewatch {

void LongPolls::add_poll(std::string topic, Millis timeout, Poll poll) {
  if (timeout == Millis(0) || poll.is_ready()) {
    poll.respond();
    return;
  }
  const ResponseWriter writer = poll.writer;
  const ClientId client_id = writer.get_client_id();
  poll.byte_count += topic.size();
  const Usage usage = usage_by_client_.contains(client_id) ? usage_by_client_.at(client_id) : Usage();
  if (entries_.size() >= kMaxPolls)
    throw HttpError(429, fmt::format("the registry is at its limit of {} long polls", kMaxPolls));
  if (usage.poll_count >= kMaxPollsPerClient || usage.byte_count + poll.byte_count > kMaxBytesPerClient) {
    throw HttpError(429, fmt::format("this token is at its limit of {} long polls, or {} MiB of their selectors",
                                     kMaxPollsPerClient, kMaxBytesPerClient >> 20U));
  }
  usage_by_client_[client_id] = {usage.poll_count + 1, usage.byte_count + poll.byte_count};
  const Time deadline = get_monotonic_time() + timeout;
  const std::pair deadline_key(deadline, ++last_serial_);
  by_deadline_[deadline_key] =
      entries_.emplace(Key{{std::move(topic), client_id}, last_serial_}, Entry{std::move(poll), deadline}).first;
  writer.disable_timing();
  writer.on_disconnect([this, deadline_key] {
    loop_.post([this, deadline_key] {
      if (const auto entry = by_deadline_.find(deadline_key); entry != by_deadline_.end()) finish_poll(entry->second);
    });
  });
}

void LongPolls::notify_topic(const std::string& topic) {
  for (auto entry = entries_.lower_bound({{topic, 0}}); entry != entries_.end() && entry->first.group.first == topic;
       entry = entries_.upper_bound({entry->first.group, last_serial_})) {
    Scan& scan = scans_[entry->first.group];
    scan.must_repeat = scan.last_serial != 0;
    schedule_step(Millis(0));
  }
}

void LongPolls::finish_expired_polls(Time now) {
  while (!by_deadline_.empty() && by_deadline_.begin()->first.first <= now) finish_poll(by_deadline_.begin()->second);
}

void LongPolls::finish_poll(Entries::iterator entry) {
  by_deadline_.erase({entry->second.deadline, entry->first.serial});
  const auto usage = usage_by_client_.find(entry->first.group.second);
  Poll poll = std::move(entries_.extract(entry).mapped().poll);
  usage->second.byte_count -= poll.byte_count;
  if (--usage->second.poll_count == 0) usage_by_client_.erase(usage);
  resume_(poll.writer, std::move(poll.respond));
}

void LongPolls::schedule_step(Millis delay) {
  // Unlike a posted task, a timer runs after pending socket events.
  if (!std::exchange(is_step_scheduled_, true)) loop_.schedule_after(delay, [this] { run_step(); });
}

void LongPolls::run_step() {
  constexpr Millis kStepDuration{1};
  const auto start_time = std::chrono::steady_clock::now();
  while (!scans_.empty() && std::chrono::steady_clock::now() - start_time < kStepDuration) evaluate_next_poll();
  is_step_scheduled_ = false;
  // Pausing for as long as the step ran limits long polls to half of the loop's time.
  if (!scans_.empty()) schedule_step(std::chrono::floor<Millis>(std::chrono::steady_clock::now() - start_time));
}

void LongPolls::evaluate_next_poll() {
  auto next_scan = scans_.upper_bound(last_group_);
  if (next_scan == scans_.end()) next_scan = scans_.begin();
  auto& [group, scan] = *next_scan;
  last_group_ = group;
  const auto entry = entries_.upper_bound({group, scan.last_serial});
  if (entry != entries_.end() && entry->first.group == group) {
    scan.last_serial = entry->first.serial;
    if (entry->second.poll.is_ready()) finish_poll(entry);
  } else if (scan.must_repeat) {
    scan = {};
  } else {
    scans_.erase(next_scan);
  }
}

void LongPolls::fail_pending_polls(const HttpError& error) {
  by_deadline_.clear();
  scans_.clear();
  usage_by_client_.clear();
  for (const auto& [key, entry] : std::exchange(entries_, {})) entry.poll.writer.send_error(error);
}

}  // namespace slicewatch
