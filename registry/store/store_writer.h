#pragma once

#include "os/clock.h"
#include "registry/store/commit_queue.h"
#include "registry/store/store.h"
#include "transport/event_loop.h"

namespace slicewatch {

// Runs the commits of a CommitQueue on a background thread, so that the event loop never waits for a disk. Call its
// methods only from the event loop's thread.
class StoreWriter {
 public:
  StoreWriter(EventLoop& loop, RegistryState& state, Store& store, WallClock& clock)
      : loop_(loop), state_(state), store_(store), clock_(clock), queue_(state) {}

  // Queues changes that are not part of the RegistryState.
  void add_changes(WriteBatch changes) { queue_.add_changes(std::move(changes)); }
  // Calls `callback` when all changes made so far are stored, or their commit has failed.
  void wait_for_commit(CommitQueue::Callback callback);
  void set_commit_listener(Task listener) { commit_listener_ = std::move(listener); }
  // Starts a commit if one is due. Call it periodically, because liveness and verdicts change without a request.
  void poll();
  // Blocks. Call it after the event loop has stopped.
  void commit_remaining_changes();
  // Runs an empty commit, which ends the Leadership if the store detects that another process has taken it over.
  void check_leadership();
  void fail_pending_waiters() { queue_.fail_waiters("this registry is no longer the leader"); }

 private:
  // Returns the error message if the commit fails.
  std::optional<std::string> commit_batch(const WriteBatch& batch, WallOffset clock);
  void handle_commit_result(const std::optional<std::string>& error, std::chrono::steady_clock::duration duration);

  EventLoop& loop_;
  RegistryState& state_;
  Store& store_;
  WallClock& clock_;
  Task commit_listener_;
  CommitQueue queue_;
  bool has_commit_failed_ = false;    // written by `commit_thread_`, and read after the thread is joined
  BackgroundExecutor commit_thread_;  // declared last, so that it is joined first
};

}  // namespace slicewatch
