#include "registry/api/request_scheduler.h"

#include "os/clock.h"

namespace slicewatch {
namespace {

constexpr Millis kTimeSlice{2};
// The loop polls 128 sockets at a time. If this many of them had heartbeats, more heartbeats are probably waiting.
constexpr int kHeartbeatBacklogThreshold = 32;
constexpr Millis kMaxYieldDuration{100};
constexpr int kBulkSlotCount = 2;
constexpr int kMaxEncodingPerClient = 4;
constexpr std::size_t kMaxQueuedBytesPerClient = std::size_t{64} << 20U;
// Indexed by RequestClass. Shorter than the timeouts of the agent and the CLI, which would discard a later response.
constexpr std::array kQueueTimeouts{Millis(500), Millis(5000), Millis(5000)};

HttpError make_overload_error() {
  return {429, "the registry is overloaded and serves heartbeats first: retry after 1 s", {{"Retry-After", "1"}}};
}

}  // namespace

RequestScheduler::~RequestScheduler() {
  // A queued task may hold a bulk slot, and `release_bulk_slot` reads `queues_`.
  for (ClassQueue& queue : queues_) std::exchange(queue.by_client, {}).clear();
}

void RequestScheduler::run_and_charge_time(const Task& task) {
  const auto start_time = std::chrono::steady_clock::now();
  task();
  used_time_ += std::chrono::steady_clock::now() - start_time;
  if (used_time_ >= kTimeSlice) schedule_time_slice();
}

bool RequestScheduler::can_run_now(RequestClass request_class, ClientId client_id) const {
  return used_time_ < kTimeSlice && queues_.at(std::to_underlying(request_class)).by_client.empty() &&
         can_start(request_class, client_id);
}

bool RequestScheduler::can_encode(ClientId client_id) const {
  const auto entry = encoding_counts_.find(client_id);
  return entry == encoding_counts_.end() || entry->second < kMaxEncodingPerClient;
}

bool RequestScheduler::can_start(RequestClass request_class, ClientId client_id) const {
  return request_class == RequestClass::kReport ||
         (request_class == RequestClass::kBulk ? used_slot_count_ < kBulkSlotCount : can_encode(client_id));
}

std::optional<ClientId> RequestScheduler::find_next_client(RequestClass request_class) const {
  const auto& [by_client, last_client_id] = queues_.at(std::to_underlying(request_class));
  auto entry = by_client.upper_bound(last_client_id);
  for (std::size_t visited_count = 0; visited_count < by_client.size(); ++visited_count, ++entry) {
    if (entry == by_client.end()) entry = by_client.begin();
    if (can_start(request_class, entry->first)) return entry->first;
  }
  return std::nullopt;
}

bool RequestScheduler::has_runnable_task() const {
  return find_next_client(RequestClass::kReport) || find_next_client(RequestClass::kInteractive) ||
         find_next_client(RequestClass::kBulk);
}

void RequestScheduler::enqueue_task(RequestClass request_class, const ResponseWriter& writer, Task task,
                                    std::size_t byte_count) {
  ClientQueue& queue = queues_.at(std::to_underlying(request_class)).by_client[writer.get_client_id()];
  if (byte_count > 0 && queue.byte_count > kMaxQueuedBytesPerClient) {
    writer.send_error(make_overload_error());
    return;
  }
  queue.tasks.push_back({writer, get_monotonic_time(), std::move(task), byte_count});
  queue.byte_count += byte_count;
  schedule_time_slice();
}

std::shared_ptr<void> RequestScheduler::acquire_bulk_slot() {
  ++used_slot_count_;
  return {this, std::mem_fn(&RequestScheduler::release_bulk_slot)};
}

void RequestScheduler::begin_encoding(ClientId client_id) {
  ++used_slot_count_;
  ++encoding_counts_[client_id];
}

void RequestScheduler::end_encoding(ClientId client_id) {
  if (--encoding_counts_[client_id] == 0) encoding_counts_.erase(client_id);
  release_bulk_slot();
}

void RequestScheduler::release_bulk_slot() {
  --used_slot_count_;
  if (has_runnable_task()) schedule_time_slice();
}

void RequestScheduler::schedule_time_slice() {
  // Unlike a posted task, a timer runs after pending socket events.
  if (!std::exchange(is_time_slice_scheduled_, true)) loop_.schedule_after(Millis(0), [this] { run_time_slice(); });
}

void RequestScheduler::run_time_slice() {
  is_time_slice_scheduled_ = false;
  if (std::exchange(heartbeat_count_, 0) >= kHeartbeatBacklogThreshold &&
      get_monotonic_time() - last_time_slice_end_ < kMaxYieldDuration) {
    schedule_time_slice();
    return;
  }
  used_time_ = {};
  // Request classes get equal time, not equal task counts: one step of a listing takes as long as 100 reports.
  while (used_time_ < kTimeSlice && has_runnable_task()) {
    const auto request_class = static_cast<RequestClass>(next_class_index_++ % queues_.size());
    for (std::optional<ClientId> client_id; used_time_ < kTimeSlice && (client_id = find_next_client(request_class));)
      run_and_charge_time([&, id = *client_id] { run_next_task(request_class, id); });
  }
  last_time_slice_end_ = get_monotonic_time();
}

void RequestScheduler::run_next_task(RequestClass request_class, ClientId client_id) {
  auto& [by_client, last_client_id] = queues_.at(std::to_underlying(request_class));
  last_client_id = client_id;
  ClientQueue& queue = by_client.at(client_id);
  const auto [writer, enqueue_time, task, byte_count] = std::move(queue.tasks.front());
  queue.tasks.pop_front();
  queue.byte_count -= byte_count;
  if (queue.tasks.empty()) by_client.erase(client_id);
  const bool has_timed_out = get_monotonic_time() - enqueue_time > kQueueTimeouts.at(std::to_underlying(request_class));
  has_timed_out ? writer.send_error(make_overload_error()) : writer.send_error_on_exception(task);
}

void RequestScheduler::fail_queued_requests(const HttpError& error) {
  for (ClassQueue& class_queue : queues_) {
    for (const auto& [client_id, queue] : std::exchange(class_queue.by_client, {})) {
      for (const QueuedTask& queued_task : queue.tasks) queued_task.writer.send_error(error);
    }
  }
}

}  // namespace slicewatch
