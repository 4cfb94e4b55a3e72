#pragma once

// Requested and available resources, as reported to an autoscaler.

#include <map>
#include <optional>
#include <string>

#include "model/request.h"

namespace slicewatch {

// A machine type.
struct HostShape {
  std::string subcluster;
  std::string pod_type;  // `pod_type` and `topology` are empty for a host that is in no slice
  std::string topology;
  int hosts_per_slice = 1;
  Resources resources;

  // Uses the expected chip count, and memory rounded down to GiB, so that a degraded or slightly different machine does
  // not create a new shape. Returns nullopt for a host that has chips but no slice membership.
  static std::optional<HostShape> from_report(const Report& host);
  std::string get_id() const;
  auto operator<=>(const HostShape&) const = default;
};

struct SliceDemandKey {
  std::string type;  // an empty `type` or `topology` matches any value
  std::string topology;
  std::optional<int> chips_per_host;
  Selector selector;

  auto operator<=>(const SliceDemandKey&) const = default;
};

struct SubclusterDemand {
  struct Amounts {
    std::size_t requested_count = 0;
    std::size_t unmet_count = 0;
  };
  struct Supply {
    std::string name;  // empty unless the shape is configured in the registry's settings
    int live_count = 0;
  };

  std::map<Bundle, Amounts> bundles;
  std::map<SliceDemandKey, Amounts> slices;
  std::map<HostShape, Supply> host_shapes;
};

// Keyed by subcluster. Every selector includes a term that selects its subcluster.
using Demand = std::map<std::string, SubclusterDemand>;

}  // namespace slicewatch
