#include "registry/store/commit_queue.h"

#include <fmt/format.h>

namespace slicewatch {
namespace {

constexpr Millis kCommitRetryInterval{500};
// After this time, waiters fail instead of accumulating behind a stalled disk.
constexpr Millis kMaxCommitDuration{5000};

void notify_waiters(std::vector<CommitQueue::Callback>& waiters, const std::optional<std::string>& error) {
  // A callback can add to `waiters`.
  for (const auto& callback : std::exchange(waiters, {})) callback(error);
}

}  // namespace

bool CommitQueue::add_waiter(Callback callback) {
  pending_waiters_.push_back(std::move(callback));
  return pending_waiters_.size() == 1;
}

const WriteBatch* CommitQueue::poll(Time now) {
  const Millis elapsed = now - commit_start_;
  if (in_flight_batch_) {
    if (elapsed >= kMaxCommitDuration)
      fail_waiters(
          fmt::format("store commit timed out after {} ms (limit {} ms)", elapsed.count(), kMaxCommitDuration.count()));
    return nullptr;
  }
  if (last_error_ && elapsed < kCommitRetryInterval) {
    notify_waiters(pending_waiters_, last_error_);
    return nullptr;
  }
  add_changes(state_.take_pending_writes(now));
  if (pending_changes_.empty()) {
    notify_waiters(pending_waiters_, std::nullopt);
    return nullptr;
  }
  commit_start_ = now;
  in_flight_waiters_ = std::exchange(pending_waiters_, {});
  return &in_flight_batch_.emplace(std::exchange(pending_changes_, {}));
}

void CommitQueue::complete_commit(const std::optional<std::string>& error) {
  WriteBatch batch = std::exchange(in_flight_batch_, std::nullopt).value_or(WriteBatch());
  last_error_ = error;
  if (error) {
    requeue_batch(std::move(batch));
  } else {
    state_.acknowledge_commit(batch);
  }
  notify_waiters(in_flight_waiters_, error);
}

void CommitQueue::fail_waiters(const std::string& error) {
  notify_waiters(in_flight_waiters_, error);
  notify_waiters(pending_waiters_, error);
}

WriteBatch CommitQueue::take_final_batch(bool has_commit_failed, Time now) {
  add_changes(state_.take_pending_writes(now));
  if (in_flight_batch_ && has_commit_failed) requeue_batch(std::move(*in_flight_batch_));
  return std::exchange(pending_changes_, {});
}

// Committing the newer changes without `batch` could store a host in two reservations.
void CommitQueue::requeue_batch(WriteBatch batch) { add_changes(std::exchange(pending_changes_, std::move(batch))); }

}  // namespace slicewatch
