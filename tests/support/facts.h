#pragma once

#include <string>

#include "agent/report/assess.h"
#include "protocol/report_json.h"
#include "tests/support/checks.h"

namespace slicewatch {

// Returns the facts of a host named "node" with `chip_count` healthy TPUs that are bound to vfio-pci.
inline Facts make_tpu_host_facts(std::uint16_t device_id, int chip_count, Variables environment = {},
                                 Variables metadata = {}) {
  Facts facts{.environment = std::move(environment), .system = {.hostname = "node"}};
  facts.metadata = {.values = std::move(metadata)};
  for (int index = 0; index < chip_count; ++index) {
    facts.devices.functions.push_back({.address = fmt::format("0000:00:{:02x}.0", 4 + index),
                                       .vendor = 0x1ae0,
                                       .device = device_id,
                                       .driver = "vfio-pci",
                                       .iommu_group = std::to_string(index)});
    facts.devices.nodes[fmt::format("/dev/vfio/{}", index)];
    facts.holders.by_node[fmt::format("/dev/vfio/{}", index)];
  }
  return facts;
}

// Also verifies that the registry would accept the report.
inline Report build_report(const Facts& facts) {
  Report report = assess_host(facts).report;
  EXPECT_EQ(decode_report(encode_report(report)), report);
  return report;
}

// Returns, for example, "train-a in p/z: v4-16 2x2x2 on 2 hosts of 4 chips, worker 1". The host id becomes "HOST".
inline std::string format_membership(const Facts& facts) {
  const Report report = build_report(facts);
  if (!report.slice) return "no slice";
  const Membership& slice = *report.slice;
  return fmt::format("{} in {}: {}{}", slice.name, slice.scope == report.host_id ? "HOST" : slice.scope,
                     slice.shape.to_string(), slice.worker_id ? fmt::format(", worker {}", *slice.worker_id) : "");
}

}  // namespace slicewatch
