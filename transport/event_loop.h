#pragma once

#include <functional>
#include <memory>

#include "util/time.h"

namespace boost::asio {
class io_context;   // NOLINT(readability-identifier-naming)
class thread_pool;  // NOLINT(readability-identifier-naming)
}  // namespace boost::asio

namespace slicewatch {

using Task = std::function<void()>;

// Runs tasks on one thread. Only `post` and `stop` are thread-safe.
class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  // Returns a loop that shares this loop's thread but can be cancelled separately, for a shorter-lived owner.
  EventLoop create_scope() const { return EventLoop(context_); }
  // Discards this scope's pending tasks and all tasks added later.
  void cancel_tasks() { *is_cancelled_ = true; }

  // Returns after `stop`.
  void run();
  void stop();
  void stop_on_interrupt_or_terminate();
  void on_sighup(const Task& task);

  void post(Task task);
  void schedule_after(Millis delay, Task task);
  // Measures `period` from the end of each run, so a stall is not followed by a burst of runs.
  void schedule_periodic(Millis period, const Task& task);

  boost::asio::io_context& get_context() { return *context_; }

 private:
  explicit EventLoop(std::shared_ptr<boost::asio::io_context> context) : context_(std::move(context)) {}

  std::shared_ptr<boost::asio::io_context> context_;
  std::shared_ptr<bool> is_cancelled_ = std::make_shared<bool>(false);
};

// Runs blocking tasks in order on one background thread. The destructor waits for all posted tasks.
class BackgroundExecutor {
 public:
  BackgroundExecutor();
  ~BackgroundExecutor();

  void post(Task task);
  // Waits for all posted tasks. No task may be posted afterwards.
  void join();

 private:
  std::unique_ptr<boost::asio::thread_pool> pool_;
};

}  // namespace slicewatch
