#include "agent/collect/fact_store.h"

#include "os/clock.h"

namespace slicewatch {

void FactStore::update_facts(const std::function<void(Facts&)>& update) {
  const std::scoped_lock lock(mutex_);
  update(facts_);
  is_assessment_stale_ = true;
  refresh_assessment();
}

SharedAssessment FactStore::wait_for_assessment(const SharedAssessment& previous, Millis timeout) {
  std::unique_lock lock(mutex_);
  assessment_changed_.wait_for(lock, timeout, [&] { return assessment_ != previous; });
  refresh_assessment();
  return assessment_;
}

void FactStore::expect_results(const std::string& thread_name, Time deadline) {
  const std::scoped_lock lock(mutex_);
  threads_[thread_name] = {.deadline = deadline, .pending_until = Time::max()};
}

void FactStore::set_deadline(const std::string& thread_name, Time deadline) {
  const std::scoped_lock lock(mutex_);
  threads_[thread_name].deadline = deadline;
}

void FactStore::commit_results(const std::string& thread_name) {
  const std::scoped_lock lock(mutex_);
  threads_[thread_name] = {};
  refresh_assessment();
}

void FactStore::refresh_assessment() {
  const Time now = get_monotonic_time();
  bool is_any_pending = false;
  for (const auto& [name, status] : threads_) {
    const bool is_stalled = now > status.deadline;
    is_assessment_stale_ |=
        is_stalled ? facts_.stalled_threads.insert(name).second : facts_.stalled_threads.erase(name) > 0;
    is_any_pending |= now < status.pending_until && !is_stalled;
  }
  if (is_any_pending || !std::exchange(is_assessment_stale_, false)) return;
  assessment_ = std::make_shared<const Assessment>(assess_host(facts_));
  facts_.host_state = assessment_->host_state;
  assessment_changed_.notify_all();
}

}  // namespace slicewatch
