#include "agent/collect/probe_runner.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <ranges>
#include <thread>

namespace slicewatch {
namespace {

// One change causes several events, and a flood of events must not cause a flood of reads.
constexpr Millis kEventDebounceDelay{50};

bool has_enabled_task(const ProbeThread& thread) {
  return std::ranges::any_of(thread.tasks, [](const ProbeTask& task) { return task.is_enabled.load(); });
}

// Returns when a task of `thread` is due, is triggered by another thread, or has an event.
void wait_for_due_task(ProbeThread& thread) {
  std::vector<pollfd> descriptors;
  Time due_time = Time::max();
  for (const ProbeTask& task : thread.tasks) {
    descriptors.push_back({.fd = task.probe->get_event_descriptor(), .events = POLLIN});
    due_time = std::min(due_time, task.due_time);
  }
  descriptors.push_back({.fd = thread.wake_descriptor.get(), .events = POLLIN});
  const Millis timeout = std::max(due_time - get_monotonic_time(), Millis(0));
  if (poll(descriptors.data(), descriptors.size(), static_cast<int>(timeout.count())) <= 0) return;

  eventfd_t wake_count = 0;
  if (eventfd_read(thread.wake_descriptor.get(), &wake_count) != 0) std::this_thread::sleep_for(kEventDebounceDelay);
  for (const auto& [task, descriptor] : std::views::zip(thread.tasks, descriptors)) {
    if (descriptor.revents == 0) continue;
    task.probe->consume_events();
    task.is_triggered = true;
  }
}

}  // namespace

ProbeThread& ProbeRunner::add_thread(ProbeThreadOptions options) {
  FileDescriptor wake_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake_descriptor) throw_errno("create an eventfd for the probe thread", options.name);
  return threads_.emplace_back(std::move(options), std::move(wake_descriptor));
}

void ProbeRunner::start_threads() {
  // All are marked as pending first. Otherwise, the first thread to finish could cause an incomplete assessment.
  std::vector<ProbeThread*> enabled_threads;
  for (ProbeThread& thread : threads_) {
    if (!has_enabled_task(thread)) continue;
    mark_started(thread);
    enabled_threads.push_back(&thread);
  }
  for (ProbeThread* thread : enabled_threads) spawn_thread(*thread);
}

bool ProbeRunner::mark_started(ProbeThread& thread) {
  if (thread.is_started.exchange(true)) return false;
  if (thread.options.stall_detection != StallDetection::kNone)
    fact_store_->expect_results(thread.options.name, get_monotonic_time() + thread.options.stall_timeout);
  return true;
}

void ProbeRunner::spawn_thread(ProbeThread& thread) {
  std::thread([runner = shared_from_this(), &thread] {
    while (true) {
      runner->run_due_tasks(thread);
      wait_for_due_task(thread);
    }
  }).detach();
}

void ProbeRunner::run_due_tasks(ProbeThread& thread) {
  const auto& [name, stall_detection, stall_timeout, commit_timeout] = thread.options;
  const Time start_time = get_monotonic_time();
  const auto precise_start_time = std::chrono::steady_clock::now();
  if (stall_detection == StallDetection::kEveryRun) fact_store_->set_deadline(name, start_time + stall_timeout);
  bool has_run = false;
  for (ProbeTask& task : thread.tasks) {
    const bool is_due = task.is_triggered.exchange(false) || start_time >= task.due_time;
    if (!is_due || !task.is_enabled) continue;
    if (const auto restore_state = std::exchange(task.restore_state, nullptr)) restore_state();
    task.read();
    has_run = true;
  }
  // A triggered run restarts the period only on a thread with one probe, so that several probes share one wake-up.
  const bool restarts_period = has_run && thread.tasks.size() == 1;
  const Time end_time = get_monotonic_time();
  for (ProbeTask& task : thread.tasks) {
    if (restarts_period || start_time >= task.due_time)
      task.due_time = end_time + task.probe->get_next_delay(task.options.period);
  }
  if (has_run && observe_run_ && stall_detection != StallDetection::kNone)
    observe_run_(name, std::chrono::steady_clock::now() - precise_start_time);
  if (stall_detection == StallDetection::kEveryRun) fact_store_->commit_results(name);
}

void ProbeRunner::process_result(ProbeTask& task, bool has_changed) {
  for (ProbeTask* dependent : task.dependents) {
    if (has_changed) trigger_task(*dependent, task.thread);
  }
  if (task.thread.options.stall_detection != StallDetection::kEveryRun)
    fact_store_->commit_results(task.thread.options.name);
  if (task.save_state) task.save_state();
}

void ProbeRunner::trigger_task(ProbeTask& task, const ProbeThread& calling_thread) {
  if (!task.is_enabled && !fact_store_->read_facts(task.options.enable_if)) return;
  task.is_enabled = true;
  task.is_triggered = true;
  if (mark_started(task.thread)) {
    spawn_thread(task.thread);
  } else if (&task.thread != &calling_thread) {
    eventfd_write(task.thread.wake_descriptor.get(), 1);
  }
}

}  // namespace slicewatch
