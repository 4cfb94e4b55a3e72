#include "client/reservation_session.h"

#include <thread>

#include "os/clock.h"
#include "os/jitter.h"

namespace slicewatch {
namespace {

// Renews one reservation at a third of its TTL, and long-polls for changes between renewals.
class ReservationRenewer {
 public:
  ReservationRenewer(const RegistryCredentials& credentials, std::string id, Millis ttl)
      : client_(credentials), id_(std::move(id)), ttl_(ttl) {}

  ReservationUpdate fetch_update() {
    const Millis max_backoff = std::min(ttl_ / 3, Millis(1000));
    if (failure_count_ > 0) std::this_thread::sleep_for(compute_backoff(failure_count_ - 1, max_backoff));
    return try_request();
  }

 private:
  using Kind = ReservationUpdate::Kind;

  static constexpr std::chrono::seconds kHeldPollTimeout{8};  // below the client's timeout
  // Short, because a change of `waiting_for` does not end a long poll.
  static constexpr std::chrono::seconds kQueuedPollTimeout{2};

  ReservationUpdate try_request() {
    try {
      last_reservation_ = send_request();
      failure_count_ = 0;
      return {.reservation = last_reservation_, .was_reclaimed = std::exchange(must_reclaim_, false)};
    } catch (const NotFoundError& error) {
      return std::exchange(must_reclaim_, true) ? ReservationUpdate{Kind::kLost, error.what()} : try_request();
    } catch (const AccessDeniedError& error) {
      if (get_monotonic_time() - last_renewal_time_ <= ttl_) return record_failure(error);
      return {Kind::kLost, fmt::format("{} has expired: {}", id_, error.what())};
    } catch (const RegistryError& error) {
      if (!must_reclaim_ || error.is_retryable) return record_failure(error);
      return {Kind::kLost, fmt::format("{} cannot be reclaimed: {}", id_, error.what())};
    } catch (const InputError& error) {
      return must_reclaim_ ? ReservationUpdate{Kind::kLost, error.what()} : record_failure(error);
    }
  }

  ReservationInfo send_request() {
    if (!must_reclaim_) {
      const Millis time_until_renewal = next_renewal_time_ - get_monotonic_time();
      const bool is_queued = last_reservation_.state == ReservationState::kQueued;
      const auto poll_timeout = std::min(std::chrono::floor<std::chrono::seconds>(time_until_renewal),
                                         is_queued ? kQueuedPollTimeout : kHeldPollTimeout);
      if (poll_timeout.count() > 0)
        return client_.wait_for_reservation_change(id_, last_reservation_.version, poll_timeout).decode();
      std::this_thread::sleep_for(std::min(time_until_renewal, Millis(100)));
    }
    next_renewal_time_ = get_monotonic_time() + ttl_ / 3;
    const auto result =
        must_reclaim_ ? client_.reclaim_reservation(id_, last_reservation_.fence) : client_.renew_reservation(id_);
    ReservationInfo reservation = result.decode();
    last_renewal_time_ = get_monotonic_time();
    return reservation;
  }

  ReservationUpdate record_failure(const std::runtime_error& error) {
    failure_count_ = std::min(failure_count_ + 1, 100);
    next_renewal_time_ = get_monotonic_time();
    return {Kind::kRequestFailed, error.what()};
  }

  ApiClient client_;
  std::string id_;
  Millis ttl_;
  ReservationInfo last_reservation_;
  Time last_renewal_time_ = get_monotonic_time();
  Time next_renewal_time_ = last_renewal_time_;
  int failure_count_ = 0;
  bool must_reclaim_ = false;  // the registry has responded that the reservation does not exist
};

}  // namespace

void ReservationSession::start_renewal(std::function<void()> on_update) {
  if (queue_) return;
  queue_ = std::make_shared<UpdateQueue>();
  // Detached, because joining would block until a long poll returns.
  std::thread([renewer = ReservationRenewer(credentials_, id_, spec_.ttl), weak_queue = std::weak_ptr(queue_),
               notify = std::move(on_update)] mutable {
    for (bool is_lost = false; !is_lost; notify()) {
      ReservationUpdate update = renewer.fetch_update();
      is_lost = update.kind == ReservationUpdate::Kind::kLost;
      const auto queue = weak_queue.lock();
      if (!queue) return;
      const std::scoped_lock lock(queue->mutex);
      queue->updates.push_back(std::move(update));
    }
  }).detach();
}

std::optional<ReservationUpdate> ReservationSession::pop_update() {
  if (!queue_) return std::nullopt;
  const std::scoped_lock lock(queue_->mutex);
  if (queue_->updates.empty()) return std::nullopt;
  ReservationUpdate update = std::move(queue_->updates.front());
  queue_->updates.pop_front();
  return update;
}

std::expected<void, std::string> ReservationSession::release_reservation(Millis retry_duration) const {
  for (const Time deadline = get_monotonic_time() + retry_duration;; std::this_thread::sleep_for(Millis(250))) {
    try {
      ApiClient(credentials_, std::chrono::seconds(2)).release_reservation(id_);
      return {};
    } catch (const std::runtime_error& error) {
      if (get_monotonic_time() >= deadline) return std::unexpected(error.what());
    }
  }
}

}  // namespace slicewatch
