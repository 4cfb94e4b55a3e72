#pragma once

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "agent/report/assess.h"
#include "util/time.h"

namespace slicewatch {

using SharedAssessment = std::shared_ptr<const Assessment>;

// Holds the latest facts and the assessment derived from them. Thread-safe. No probe runs while the lock is held, so a
// hung probe blocks no caller.
class FactStore {
 public:
  explicit FactStore(Facts initial_facts) : facts_(std::move(initial_facts)) {}

  // Returns `select(facts)`; `select` may be a pointer to a member.
  template <typename Select>
  auto read_facts(const Select& select) {
    const std::scoped_lock lock(mutex_);
    return std::invoke(select, std::as_const(facts_));
  }
  // Calls `update` and recomputes the assessment.
  void update_facts(const std::function<void(Facts&)>& update);

  // Returns the current assessment once it differs from `previous`, or after `timeout`. Null before the first
  // assessment.
  SharedAssessment wait_for_assessment(const SharedAssessment& previous, Millis timeout);
  SharedAssessment get_assessment() { return wait_for_assessment(nullptr, Millis(0)); }

  // The remaining methods are for ProbeRunner. While a probe thread is pending, the assessment is not recomputed, so
  // that it does not combine results of different runs. After its deadline, a thread is stalled instead of pending.

  // Marks the thread as pending until its first commit.
  void expect_results(const std::string& thread_name, Time deadline);
  void set_deadline(const std::string& thread_name, Time deadline);
  // If `result` differs from `field`, stores it, marks the thread as pending until its next commit or
  // `commit_deadline`, and returns true.
  template <typename Result>
  bool stage_result(const std::string& thread_name, Result Facts::* field, const Result& result, Time commit_deadline) {
    const std::scoped_lock lock(mutex_);
    if (facts_.*field == result) return false;
    facts_.*field = result;
    is_assessment_stale_ = true;
    Time& pending_until = threads_[thread_name].pending_until;
    pending_until = std::max(pending_until, commit_deadline);
    return true;
  }
  // Clears the thread's pending state and deadline.
  void commit_results(const std::string& thread_name);

 private:
  struct ThreadStatus {
    Time deadline = Time::max();
    Time pending_until = Time::min();
  };

  void refresh_assessment();

  std::mutex mutex_;
  std::condition_variable assessment_changed_;
  Facts facts_;
  std::map<std::string, ThreadStatus> threads_;
  bool is_assessment_stale_ = true;
  SharedAssessment assessment_;
};

}  // namespace slicewatch
