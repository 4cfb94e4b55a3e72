#include "registry/store/store_writer.h"

#include "os/log.h"
#include "registry/store/records.h"

namespace slicewatch {

void StoreWriter::wait_for_commit(CommitQueue::Callback callback) {
  // Posted, so that the other requests that are ready now share the commit.
  if (queue_.add_waiter(std::move(callback))) loop_.post([this] { poll(); });
}

void StoreWriter::poll() {
  const WriteBatch* batch = queue_.poll(get_monotonic_time());
  if (batch == nullptr) return;
  commit_thread_.post([this, batch, clock = clock_.get_offset()] {
    const auto start = std::chrono::steady_clock::now();
    const auto error = commit_batch(*batch, clock);
    has_commit_failed_ = error.has_value();
    loop_.post(
        [this, error, duration = std::chrono::steady_clock::now() - start] { handle_commit_result(error, duration); });
  });
}

void StoreWriter::commit_remaining_changes() {
  commit_thread_.join();
  const WriteBatch batch = queue_.take_final_batch(has_commit_failed_, get_monotonic_time());
  if (batch.empty()) return;
  if (const auto error = commit_batch(batch, clock_.get_offset()))
    log_warning("the final commit failed, so unacknowledged changes are lost: {}", *error);
}

void StoreWriter::check_leadership() {
  if (!queue_.is_committing()) commit_thread_.post([this] { commit_batch({}, {}); });
}

std::optional<std::string> StoreWriter::commit_batch(const WriteBatch& batch, WallOffset clock) {
  try {
    store_.commit(encode_changes(batch, clock));
    return std::nullopt;
  } catch (const std::exception& error) {
    return error.what();
  }
}

void StoreWriter::handle_commit_result(const std::optional<std::string>& error,
                                       std::chrono::steady_clock::duration duration) {
  if (RegistryMetrics* metrics = state_.get_metrics()) {
    metrics->commit_durations.observe(duration);
    metrics->failed_commit_count += error ? 1 : 0;
  }
  if (error && error != queue_.get_last_error()) log_warning("cannot store changes, retrying: {}", *error);
  if (!error && queue_.get_last_error()) log_info("store commits succeed again");
  queue_.complete_commit(error);
  if (commit_listener_) commit_listener_();
  poll();
}

}  // namespace slicewatch
