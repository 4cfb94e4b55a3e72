#pragma once

#include <functional>

#include "registry/state/registry_state.h"

namespace slicewatch {

// The state machine that decides which changes are committed when, and when they are acknowledged. It does no I/O and
// reads no clock. One commit is in flight at a time, and the changes made meanwhile form the next batch. The changes of
// a failed commit are retried.
class CommitQueue {
 public:
  // `error` is set if the changes are not known to be stored.
  using Callback = std::function<void(const std::optional<std::string>& error)>;

  explicit CommitQueue(RegistryState& state) : state_(state) {}

  // Queues changes that are not part of the RegistryState.
  void add_changes(WriteBatch changes) { pending_changes_.merge_newer_batch(std::move(changes)); }
  // Calls `callback` when all changes made so far are stored, or their commit has failed. Returns true if `callback` is
  // the first to wait for the next commit, in which case the caller should schedule a `poll`.
  bool add_waiter(Callback callback);
  // Returns the batch that the caller must now commit, or null. The batch is valid until `complete_commit`.
  const WriteBatch* poll(Time now);
  // Takes the result of committing the batch that `poll` returned.
  void complete_commit(const std::optional<std::string>& error);
  void fail_waiters(const std::string& error);
  // At shutdown, returns all changes that are not stored. `has_commit_failed` is the result of any commit in flight.
  WriteBatch take_final_batch(bool has_commit_failed, Time now);

  bool is_committing() const { return in_flight_batch_.has_value(); }
  // Returns nullopt unless the last commit failed.
  const std::optional<std::string>& get_last_error() const { return last_error_; }

 private:
  void requeue_batch(WriteBatch batch);

  RegistryState& state_;
  WriteBatch pending_changes_;
  std::vector<Callback> pending_waiters_;
  std::optional<WriteBatch> in_flight_batch_;
  std::vector<Callback> in_flight_waiters_;
  Time commit_start_;
  std::optional<std::string> last_error_;
};

}  // namespace slicewatch
