#pragma once

#include <array>
#include <deque>
#include <map>

#include "transport/response_writer.h"

namespace slicewatch {

enum class RequestClass : std::uint8_t {
  kReport,
  kInteractive,
  kBulk,      // the response is encoded on a background thread
  kCritical,  // cheap and never queued, because a delay could make a host or a reservation time out
};

// Gives heartbeats priority on the event loop. Other requests run immediately until they use up a time slice. They are
// then queued, and sockets are served between time slices. Within a request class, clients are served round-robin.
class RequestScheduler {
 public:
  explicit RequestScheduler(EventLoop& loop) : loop_(loop) {}
  RequestScheduler(const RequestScheduler&) = delete;
  RequestScheduler& operator=(const RequestScheduler&) = delete;
  ~RequestScheduler();

  void count_heartbeat() { ++heartbeat_count_; }
  bool can_run_now(RequestClass request_class, ClientId client_id) const;
  // Runs `task`, which must not throw, and charges its duration to the current time slice.
  void run_and_charge_time(const Task& task);
  // `byte_count` is the memory that `task` holds. Sends 429 instead of running `task` if the client has too many bytes
  // queued, or if the queue timeout expires. An exception from `task` is sent as an error response.
  void enqueue_task(RequestClass request_class, const ResponseWriter& writer, Task task, std::size_t byte_count = 0);
  // For a request that has copied a large part of the fleet. The slot is released when the last copy of the result is
  // destroyed. Bulk requests wait while all slots are in use.
  std::shared_ptr<void> acquire_bulk_slot();
  // A response holds a bulk slot between these two calls.
  void begin_encoding(ClientId client_id);
  void end_encoding(ClientId client_id);
  bool can_encode(ClientId client_id) const;
  void fail_queued_requests(const HttpError& error);

 private:
  struct QueuedTask {
    ResponseWriter writer;
    Time enqueue_time;
    Task task;
    std::size_t byte_count = 0;
  };
  struct ClientQueue {
    std::deque<QueuedTask> tasks;
    std::size_t byte_count = 0;
  };
  struct ClassQueue {
    std::map<ClientId, ClientQueue> by_client;  // has no empty queues
    ClientId last_client_id = 0;
  };

  bool can_start(RequestClass request_class, ClientId client_id) const;
  std::optional<ClientId> find_next_client(RequestClass request_class) const;
  void release_bulk_slot();
  bool has_runnable_task() const;
  void schedule_time_slice();
  void run_time_slice();
  void run_next_task(RequestClass request_class, ClientId client_id);

  EventLoop& loop_;
  std::array<ClassQueue, 3> queues_;  // indexed by RequestClass
  std::size_t next_class_index_ = 0;
  std::chrono::steady_clock::duration used_time_{};  // of the current time slice
  Time last_time_slice_end_;
  int heartbeat_count_ = 0;  // since the last call of `run_time_slice`
  int used_slot_count_ = 0;
  std::map<ClientId, int> encoding_counts_;
  bool is_time_slice_scheduled_ = false;
};

}  // namespace slicewatch
