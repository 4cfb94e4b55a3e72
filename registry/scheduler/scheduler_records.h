#pragma once

#include "model/demand.h"
#include "model/reservation.h"

namespace slicewatch {

// The scheduler's part of a WriteBatch, by id. An empty value is a deletion.
struct SchedulerRecords {
  std::map<std::string, SharedReservation> reservations;
  std::map<std::string, std::optional<PlacedRequest>> requests;
  std::map<std::string, std::optional<HostShape>> host_shapes;
};

using CounterRecords = std::map<std::string, std::optional<std::int64_t>>;  // by name

// A monotonically increasing counter, which writes each new value to `pending_writes`.
class Counter {
 public:
  Counter(const char* name, std::int64_t value, CounterRecords& pending_writes)
      : name_(name), value_(value), pending_writes_(pending_writes) {}

  std::int64_t get_value() const { return value_; }
  std::int64_t increment_value() {
    pending_writes_[name_] = ++value_;
    return value_;
  }

 private:
  const char* name_;
  std::int64_t value_;
  CounterRecords& pending_writes_;
};

}  // namespace slicewatch
