#pragma once

#include <map>
#include <memory>
#include <string>

#include "util/time.h"

namespace slicewatch {

// Excludes a host or slice from scheduling. A cordon remains after its host or slice is forgotten.
struct Cordon {
  std::string name;  // display name of the host or slice
  std::string reason;
  std::string created_by;
  Time since;
  std::string address;  // identifies the machine if it returns with another host id
};
using SharedCordon = std::shared_ptr<const Cordon>;
using Cordons = std::map<std::string, SharedCordon, std::less<>>;  // by host or slice id

// The state that the registry assigns to a host, as opposed to the state that the host reports.
struct HostAssignment {
  std::string reservation;
  std::size_t slice_index = 0;  // within the reservation
  Time reserved_since;
  std::string requester;  // the first requester with bundles on the host's chips
  SharedCordon cordon;

  void copy_reservation(const HostAssignment& other) {
    reservation = other.reservation;
    slice_index = other.slice_index;
    reserved_since = other.reserved_since;
  }
  bool operator==(const HostAssignment&) const = default;
};

}  // namespace slicewatch
