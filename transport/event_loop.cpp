#include "transport/event_loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <csignal>

namespace slicewatch {

namespace asio = boost::asio;

namespace {

void handle_signals(const std::shared_ptr<asio::signal_set>& signals, const Task& task) {
  signals->async_wait([signals, task](boost::system::error_code /*error*/, int /*signal*/) {
    task();
    handle_signals(signals, task);
  });
}

}  // namespace

// Sockets and timers are used from one thread, so I/O locking is disabled. `post` remains thread-safe.
EventLoop::EventLoop() : context_(std::make_shared<asio::io_context>(BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO)) {}

void EventLoop::run() {
  const auto work_guard = asio::make_work_guard(*context_);
  context_->run();
}

void EventLoop::stop() { context_->stop(); }

void EventLoop::stop_on_interrupt_or_terminate() {
  handle_signals(std::make_shared<asio::signal_set>(*context_, SIGINT, SIGTERM), [this] { stop(); });
}

void EventLoop::on_sighup(const Task& task) {
  handle_signals(std::make_shared<asio::signal_set>(*context_, SIGHUP), task);
}

void EventLoop::post(Task task) {
  asio::post(*context_, [is_cancelled = is_cancelled_, callback = std::move(task)] {
    if (!*is_cancelled) callback();
  });
}

void EventLoop::schedule_after(Millis delay, Task task) {
  auto timer = std::make_shared<asio::steady_timer>(*context_, delay);
  timer->async_wait(
      [timer, is_cancelled = is_cancelled_, callback = std::move(task)](boost::system::error_code /*error*/) {
        if (!*is_cancelled) callback();
      });
}

void EventLoop::schedule_periodic(Millis period, const Task& task) {
  schedule_after(period, [this, period, task] {
    task();
    schedule_periodic(period, task);
  });
}

BackgroundExecutor::BackgroundExecutor() : pool_(std::make_unique<asio::thread_pool>(1)) {}
BackgroundExecutor::~BackgroundExecutor() { join(); }
void BackgroundExecutor::join() { pool_->join(); }
void BackgroundExecutor::post(Task task) { asio::post(*pool_, std::move(task)); }

}  // namespace slicewatch
