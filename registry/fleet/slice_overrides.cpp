#include "registry/fleet/slice_overrides.h"

#include "model/accelerator_type.h"
#include "model/limits.h"

namespace slicewatch {
namespace {

void override_membership(const SliceOverride& slice_override, Membership& slice) {
  slice.alias = slice_override.alias;
  SliceShape& shape = slice.shape;
  if (!slice_override.host_count || slice_override.host_count == shape.host_count) return;
  // The size in the type scales with the host count: gb200-72 with half of its hosts becomes gb200-36.
  AcceleratorType type = parse_accelerator_type(shape.pod_type);
  const int size_per_host = type.size.value_or(0) / shape.host_count;
  if (size_per_host > 0 && size_per_host <= 2 * kMaxChipsPerHost)
    type.size = size_per_host * *slice_override.host_count;
  shape = {type.to_string(), std::nullopt, *slice_override.host_count, shape.chips_per_host, shape.is_ranked};
}

}  // namespace

std::shared_ptr<const Report> apply_slice_override(const std::shared_ptr<const Report>& report,
                                                   const SliceOverrides& overrides) {
  const auto& membership = report->slice;
  if (!membership || overrides.empty()) return report;
  const auto slice_override = overrides.find(make_slice_id(*membership));
  if (slice_override == overrides.end()) return report;
  Report overridden = *report;
  override_membership(slice_override->second, overridden.slice.emplace(*membership));
  add_slice_labels(overridden);
  return std::make_shared<const Report>(std::move(overridden));
}

Membership make_expected_membership(const SliceOverride& slice_override, const Verdict* last_verdict) {
  Membership slice{.name = slice_override.name, .scope = slice_override.scope};
  slice.shape = last_verdict != nullptr ? last_verdict->shape : SliceShape{.pod_type = "unknown", .host_count = 1};
  override_membership(slice_override, slice);
  return slice;
}

}  // namespace slicewatch
