#include "tests/robustness/operation_history.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "model/liveness.h"
#include "os/state_dir.h"
#include "util/text.h"

namespace slicewatch {
namespace {

using Kind = RecordedOperation::Kind;
using Result = RecordedOperation::Result;
using Operations = std::vector<const RecordedOperation*>;

// The kernel stops retransmitting a heartbeat when the agent's request times out.
constexpr Millis kMaxHeartbeatDelay{1000};

struct Grant {
  std::string id;
  std::int64_t fence = 0;
  std::vector<std::string> host_ids;
  Time request_time;  // of the first request for the reservation
  TimeSpan held;      // from the first response with the grant, until a release began or the TTL may have expired
};

bool spans_overlap(const TimeSpan& left, const TimeSpan& right) {
  return std::max(left.start, right.start) < std::min(left.end, right.end);
}
bool is_within(const TimeSpan& inner, const TimeSpan& outer) {
  return outer.start < inner.start && inner.end < outer.end;
}
std::int64_t to_millis(Time time) { return time.time_since_epoch().count(); }

// A reservation can have several grants: a request that timed out can still arrive and recreate it with a new fence.
std::vector<Grant> find_grants(Operations operations) {
  Time request_time = Time::max();
  Time release_time = Time::max();
  for (const RecordedOperation* operation : operations) {
    request_time = std::min(request_time, operation->time.start);
    if (operation->kind == Kind::kRelease) release_time = std::min(release_time, operation->time.start);
  }
  std::ranges::sort(operations, {}, [](const RecordedOperation* operation) { return operation->time.end; });
  std::vector<Grant> grants;
  for (const RecordedOperation* operation : operations) {
    if (!operation->has_grant()) continue;
    const Time ttl_start = operation->kind == Kind::kRenew ? operation->time.start : request_time;
    const Time end = std::min(release_time, ttl_start + operation->ttl);
    // During a gap, the grant may have expired and then reappeared because the leader failed before storing the expiry.
    if (grants.empty() || grants.back().fence != operation->fence || grants.back().held.end < operation->time.end)
      grants.push_back(
          {operation->id, operation->fence, operation->host_ids, request_time, {operation->time.end, end}});
    grants.back().held.end = std::max(grants.back().held.end, end);
  }
  return grants;
}

class HistoryChecker {
 public:
  explicit HistoryChecker(const OperationHistory& history) : history_(history) {}

  std::vector<std::string> run_checks() {
    std::map<std::string, Operations> operations_by_id;
    for (const RecordedOperation& operation : history_.operations) operations_by_id[operation.id].push_back(&operation);
    for (const auto& [id, operations] : operations_by_id) {
      for (Grant& grant : find_grants(operations)) {
        check_durability(grant, operations);
        grants_.push_back(std::move(grant));
      }
    }
    for (const std::string& item : history_.lost_items) add_violation("lost: {}", item);
    check_fence_order();
    check_mutual_exclusion();
    for (const HostObservation& observation : history_.ready_observations) check_ready_hosts(observation);
    for (const HostObservation& observation : history_.dead_observations) check_dead_hosts(observation);
    return violations_;
  }

 private:
  template <typename... Args>
  void add_violation(fmt::format_string<Args...> format, Args&&... args) {
    violations_.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  void check_durability(const Grant& grant, const Operations& operations) {
    Time removal_time = Time::max();
    for (const RecordedOperation* operation : operations) {
      if (operation->result == (operation->kind == Kind::kRelease ? Result::kSucceeded : Result::kRejected) &&
          operation->time.start > grant.held.start)
        removal_time = std::min(removal_time, operation->time.end);
    }
    for (const RecordedOperation* operation : operations) {
      if (operation->result == Result::kUnknown || operation->kind == Kind::kRelease) continue;
      const auto response_time = to_millis(operation->time.end);
      if (is_within(operation->time, grant.held) &&
          (operation->fence != grant.fence || operation->host_ids != grant.host_ids))
        add_violation("lost: {} with fence {} was missing at {}", grant.id, grant.fence, response_time);
      if (operation->fence == grant.fence && operation->time.start > removal_time)
        add_violation("lost: the removal of {}, which existed again at {}", grant.id, response_time);
    }
  }

  void check_fence_order() {
    std::ranges::sort(grants_, std::greater(), &Grant::fence);
    const Grant* previous = nullptr;
    const Grant* earliest = nullptr;  // among the grants with a higher fence
    for (const Grant& grant : grants_) {
      if (previous != nullptr && previous->fence == grant.fence && previous->id != grant.id)
        add_violation("fence: {} and {} both have {}", previous->id, grant.id, grant.fence);
      if (earliest != nullptr && earliest->held.start < grant.request_time)
        add_violation("fence: {} got {} after {} had {}", grant.id, grant.fence, earliest->id, earliest->fence);
      if (earliest == nullptr || grant.held.start < earliest->held.start) earliest = &grant;
      previous = &grant;
    }
  }

  void check_mutual_exclusion() {
    for (const Grant& grant : grants_) {
      if (grant.held.start >= grant.held.end) continue;
      for (const std::string& host_id : grant.host_ids) grants_by_host_[host_id].emplace(grant.held.start, &grant);
    }
    for (const auto& [host_id, grants] : grants_by_host_) {
      const Grant* last_ending = nullptr;
      for (const auto& [start, grant] : grants) {
        if (last_ending != nullptr && spans_overlap(last_ending->held, grant->held))
          add_violation("held twice: {} by {} and {} at {}", host_id, last_ending->id, grant->id, to_millis(start));
        if (last_ending == nullptr || grant->held.end > last_ending->held.end) last_ending = grant;
      }
    }
  }

  void check_ready_hosts(const HostObservation& observation) {
    const TimeSpan& time = observation.time;
    for (const std::string& host_id : observation.host_ids) {
      const auto& grants = grants_by_host_[host_id];
      if (const auto next = grants.lower_bound(time.start);
          next != grants.begin() && is_within(time, std::prev(next)->second->held))
        add_violation("wrongly ready: {} at {}, while held by {}", host_id, to_millis(time.end),
                      std::prev(next)->second->id);
      for (auto [entry, end] = history_.agent_outages.equal_range(host_id); entry != end; ++entry) {
        const TimeSpan& outage = entry->second;
        const Time silent_time = outage.start + LivenessConfig().silent_after + history_.timing_tolerance;
        if (!is_within(time, {silent_time, outage.end})) continue;
        const bool may_be_delayed = std::ranges::any_of(history_.packet_loss_spans, [&](const TimeSpan& span) {
          return spans_overlap(span, {outage.start - kMaxHeartbeatDelay, outage.start + kMaxHeartbeatDelay});
        });
        if (!may_be_delayed || time.start > silent_time + kMaxHeartbeatDelay)
          add_violation("wrongly ready: {} at {}, although its agent stopped at {}", host_id, to_millis(time.start),
                        to_millis(outage.start));
      }
    }
  }

  void check_dead_hosts(const HostObservation& observation) {
    // A host may remain dead until its agent has had time to reconnect.
    const TimeSpan window{observation.time.start - LivenessConfig().dead_after, observation.time.end};
    for (const std::string& host_id : observation.host_ids) {
      const auto has_fault_in_window = [&](const std::multimap<std::string, TimeSpan>& faults) {
        const auto [begin, end] = faults.equal_range(host_id);
        return std::any_of(begin, end, [&](const auto& fault) { return spans_overlap(fault.second, window); });
      };
      if (!has_fault_in_window(history_.agent_outages) && !has_fault_in_window(history_.host_partitions))
        add_violation("wrongly dead: {} at {}", host_id, to_millis(observation.time.end));
    }
  }

  const OperationHistory& history_;
  std::vector<Grant> grants_;
  std::map<std::string, std::multimap<Time, const Grant*>> grants_by_host_;
  std::vector<std::string> violations_;
};

}  // namespace

std::vector<std::string> find_violations(const OperationHistory& history) {
  return HistoryChecker(history).run_checks();
}

std::string format_operations(const OperationHistory& history) {
  constexpr std::array kKindNames{"reserve", "renew", "get", "release"};
  std::string text;
  for (const auto& [kind, id, ttl, time, result, fence, host_ids] : history.operations) {
    text += fmt::format("{} {} {}, ttl {}: ", to_millis(time.start), kKindNames.at(std::to_underlying(kind)), id,
                        ttl.count());
    text += result == Result::kUnknown
                ? "no response\n"
                : fmt::format("{} at {}, fence {} {}\n", result == Result::kSucceeded ? "succeeded" : "rejected",
                              to_millis(time.end), fence, fmt::join(host_ids, " "));
  }
  return text;
}

int read_test_parameter(const char* variable, int default_value) {
  const std::string text = get_environment_variable(variable);
  return text.empty() ? default_value : parse_int(text, 0, 2'000'000'000);
}

}  // namespace slicewatch
