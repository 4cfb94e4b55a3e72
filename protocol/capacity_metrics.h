#pragma once

#include "model/capacity.h"
#include "protocol/metrics_writer.h"

namespace slicewatch {

// Returns the amount of `resource` in the API's unit: CPUs rounded down to an integer instead of millicpus.
inline std::int64_t get_api_amount(const Resources& resources, Resource resource) {
  return resources[resource] / (resource == Resource::kCpus ? kMilliCpus : 1);
}

void write_capacity_metrics(MetricsWriter& writer, std::string_view prefix, Capacity::Groups groups,
                            bool include_reserved);

}  // namespace slicewatch
