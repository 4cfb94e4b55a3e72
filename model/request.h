#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/resources.h"
#include "model/scheduling_order.h"
#include "model/selector.h"
#include "util/time.h"

namespace slicewatch {

// Resources that must all be on one host.
struct Bundle {
  Resources resources;
  Selector selector;

  auto operator<=>(const Bundle&) const = default;
};

struct RequestSpec {
  std::vector<Bundle> bundles;
  std::string subcluster;
  Priority priority = Priority::kMedium;
  bool include_remaining = false;  // also requests a share of the unallocated resources
  Millis ttl = std::chrono::minutes(5);

  bool operator==(const RequestSpec&) const = default;
};

struct Request {
  std::string requester;
  std::string owner;  // a token's name
  RequestSpec spec;
  std::int64_t arrival = 0;
  Time created_at;

  SchedulingOrder get_scheduling_order() const { return {spec.priority, arrival}; }
};
using SharedRequest = std::shared_ptr<const Request>;

// The stored form of a request. It includes the placements, so that a restart moves no bundle.
struct PlacedRequest {
  SharedRequest request;
  std::vector<std::string> host_ids;  // by bundle index; "" for an unplaced bundle
};

// The resources that one requester has on one host.
struct Allocation {
  std::shared_ptr<const Report> host;
  Resources resources;
  std::vector<std::size_t> bundle_indexes;  // resources beyond these bundles are a share of the unallocated resources
};

struct RequestView {
  SharedRequest request;
  Time expires_at;
  std::size_t unmet_count = 0;
  std::vector<Allocation> allocations;
};

}  // namespace slicewatch
