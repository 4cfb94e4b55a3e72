#pragma once

#include <map>

#include "model/limits.h"
#include "registry/scheduler/operation_error.h"

namespace slicewatch {

// Tracks the usage of one resource per token and in total, so that a single client cannot exhaust the resource.
class Quota {
 public:
  Quota(const char* resource_name, std::int64_t max_total) : resource_name_(resource_name), max_total_(max_total) {}

  // Throws OperationError if adding `increase` for `owner` would exceed `max_per_owner` or the total limit.
  void check_increase(const std::string& owner, std::int64_t increase, std::int64_t max_per_owner) const {
    if (increase <= 0) return;
    const auto usage = usage_by_owner_.find(owner);
    if (increase + (usage == usage_by_owner_.end() ? 0 : usage->second) > max_per_owner)
      throw OperationError(OperationError::kLimit, "the token {} is at its limit of {} {}", owner, max_per_owner,
                           resource_name_);
    if (total_usage_ + increase > max_total_)
      throw OperationError(OperationError::kLimit, "the registry is at its limit of {} {}", max_total_, resource_name_);
  }

  void add_usage(const std::string& owner, std::int64_t delta) {
    total_usage_ += delta;
    usage_by_owner_[owner] += delta;
    if (usage_by_owner_[owner] == 0) usage_by_owner_.erase(owner);
  }

 private:
  const char* resource_name_;
  std::int64_t max_total_;
  std::int64_t total_usage_ = 0;
  std::map<std::string, std::int64_t> usage_by_owner_;
};

// These limits apply to reservations and to requests separately.
inline constexpr std::int64_t kMaxSelectorBytesPerToken = std::int64_t{32} << 20U;
inline constexpr std::int64_t kMaxSelectorBytes = std::int64_t{512} << 20U;

// Throws OperationError if `value_count` exceeds kMaxSelectorValues. The parser has no such check, so that stored
// selectors always load.
inline void check_selector_values(std::string_view subject, std::size_t value_count) {
  if (value_count <= kMaxSelectorValues) return;
  throw OperationError(OperationError::kLimit, "{} {} values, over the limit of {}", subject, value_count,
                       kMaxSelectorValues);
}

}  // namespace slicewatch
