#pragma once

#include <deque>
#include <expected>
#include <mutex>

#include "client/api_client.h"

namespace slicewatch {

// The result of one request of the renewal thread.
struct ReservationUpdate {
  enum class Kind : std::uint8_t { kReceived, kRequestFailed, kLost };

  Kind kind = Kind::kReceived;
  std::string error_message;    // for kRequestFailed and kLost
  ReservationInfo reservation;  // for kReceived; brief
  bool was_reclaimed = false;   // the reservation had expired, and now has the same hosts and a new fence
};

// The holder's side of one reservation: creation, renewal and release.
class ReservationSession {
 public:
  ReservationSession(RegistryCredentials credentials, std::string id, ReservationSpec spec)
      : credentials_(std::move(credentials)), id_(std::move(id)), spec_(std::move(spec)) {}

  const std::string& get_id() const { return id_; }
  Millis get_ttl() const { return spec_.ttl; }
  // Both throw as ApiClient does.
  ApiResult<ReservationInfo> create_reservation() const { return ApiClient(credentials_).put_reservation(id_, spec_); }
  ApiResult<ReservationInfo> get_reservation() const { return ApiClient(credentials_).get_reservation(id_); }
  // The first call starts a thread that renews and watches the reservation, and reclaims it after expiry. The thread
  // calls `on_update` after queueing each update, and exits after kLost or after this object is destroyed.
  void start_renewal(std::function<void()> on_update);
  std::optional<ReservationUpdate> pop_update();
  // Retries for `retry_duration`, then returns the last error message.
  std::expected<void, std::string> release_reservation(Millis retry_duration) const;

 private:
  struct UpdateQueue {
    std::mutex mutex;
    std::deque<ReservationUpdate> updates;
  };

  RegistryCredentials credentials_;
  std::string id_;
  ReservationSpec spec_;
  std::shared_ptr<UpdateQueue> queue_;  // null until `start_renewal`
};

}  // namespace slicewatch
